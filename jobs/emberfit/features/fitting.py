"""Fitting the features on training rows: one pass for each step that learns something."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import add

import numpy as np
import pyarrow as pa

from emberfit.dataset.columns import Profile
from emberfit.dataset.partitions import read_partition
from emberfit.dataset.plan import SEGMENT, Plan, in_segments
from emberfit.dataset.splitting.roles import is_category, marks_a_split
from emberfit.errors import DataError, SpecError
from emberfit.execution.executor import Executor
from emberfit.features.cadence import Cadence, is_an_age
from emberfit.features.dataset import Batch, Dataset, Merge, T
from emberfit.features.encode import SEASONS, Encoder, count_categories, first_words
from emberfit.features.frame import Frame
from emberfit.features.history import Changes, Rolling, Trends
from emberfit.features.moments import ColumnMoments, Moments, add_by_key
from emberfit.features.pca import Pca
from emberfit.features.products import Products
from emberfit.features.regimes import Clusters, Regimes
from emberfit.features.scale import Scale
from emberfit.features.states import States, moments_by_regime
from emberfit.features.target import Target
from emberfit.features.transform import Features, Step
from emberfit.ingest.cells.spelling import spelling_key
from emberfit.spec.families import FAMILIES
from emberfit.spec.features import matches
from emberfit.spec.regression import RegressionSpec

MAX_FEATURES = 5000
MAX_DISTINCT_CATEGORIES = 1_000_000
MAX_REMEMBERED = 200_000
"""A column's categories past these count as unseen."""
REGIME_SAMPLE = 5000
_ROWS_TO_LEARN_FROM = 20
_FEW_INDICATORS = 20
_MANY_NAMES = 100
_MOST_UNASKED_SENSORS = 100


@dataclass
class Fitter:
    executor: Executor
    spec: RegressionSpec
    partitions: list[str]
    plan: Plan
    inputs: Mapping[str, Profile]
    target: Target
    summaries: Sequence[str] = ()
    """Columns that sum up a unit's past already, as those from logs do."""
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _cadence: Cadence | None = None

    def fit(self) -> Dataset:
        data = self._encode()
        of_columns = self._regimes, self._scale
        of_histories = self._states, self._trends, self._changes, self._rolling
        for fit_step in (*of_columns, *of_histories, self._pca, self._products):
            if step := fit_step(data):
                names = step.apply(_no_rows(data.features.names)).names
                data = replace(data, features=data.features.then(step, self._checked(names)))
        return data

    def _encode(self) -> Dataset:
        spec = self.spec
        aged = bool(spec.data.life or spec.fleet)
        # Wear goes by age. The calendar would only tell the training units apart.
        calendar = spec.data.time if spec.data.life and not self._time_is_an_age() else None
        inputs = {name: profile for name, profile in self.inputs.items() if name != calendar}
        categorical = [name for name, profile in inputs.items() if is_category(spec, profile)]
        rest = [profile for name, profile in inputs.items() if name not in categorical]
        dates = {p.name: _seasons(p) for p in rest if p.type in ("date", "timestamp")}
        categories = self._categories(categorical)
        most = {name: self._indicators(name, len(values)) for name, values in categories.items()}
        numeric = [profile for profile in rest if profile.name not in dates]
        encoder = Encoder(
            numeric=[profile.name for profile in numeric],
            scales={profile.name: profile.scale for profile in numeric if profile.scale != 1},
            limits={profile.name: profile.limit for profile in numeric},
            categories={name: values[: most[name]] for name, values in categories.items()},
            rare={n: values[most[n] :] for n, values in categories.items() if values[most[n] :]},
            stems={n: own for n, values in categories.items() if (own := _stems(values))},
            dates=dates,
            time=spec.data.time if aged else None,
            aged=aged,
        )
        empty = pa.table({name: pa.nulls(0) for name in encoder.columns})
        features = Features(encoder=encoder, names=self._checked(encoder.apply(empty).names))
        return Dataset(self.partitions, self.plan, self.target, features)

    def _time_is_an_age(self) -> bool:
        """Such as power-on hours, of units that were not all new at their first row."""
        unit, time = str(self.spec.data.unit), str(self.spec.data.time)
        if time not in self.inputs or self.inputs[time].type in ("date", "timestamp"):
            return False
        return bool(self.target.survival) and is_an_age(self.executor, self.partitions, unit, time)

    def _categories(self, names: list[str]) -> dict[str, list[str]]:
        if not names:
            return {}
        for name in names:
            if (self.inputs[name].distinct or 0) > MAX_DISTINCT_CATEGORIES:
                raise DataError(
                    f"{self.spec.data.train}: {name!r} has more than the limit of "
                    f"{MAX_DISTINCT_CATEGORIES:,} categories. List it in features.drop."
                )
        segments = self.plan.training()

        def of_partition(partition: str) -> Iterator[dict[str, Counter[str]]]:
            table = read_partition(partition, [*names, SEGMENT])
            table = table.filter(in_segments(table, segments))
            yield {name: count_categories(table[name]) for name in names}

        counts = self.executor.reduce(of_partition, add_by_key, self.partitions)
        kept = {name: self._commonest(name, counts[name]) for name in names}
        return {name: values for name, values in kept.items() if values}

    def _commonest(self, name: str, counts: Counter[str]) -> list[str]:
        if marks_a_split(counts) and not matches(name, self.spec.features.keep):
            self.left_out[name] = "a split marker"
            return []
        values = _distinct_categories(counts)
        if len(values) > MAX_REMEMBERED:
            self.notes.append(f"{name}: only its commonest {MAX_REMEMBERED:,} values are learned.")
        return values[:MAX_REMEMBERED]

    def _indicators(self, name: str, categories: int) -> int:
        """For the families that read no codes. Each costs as much as a whole numeric column."""
        most = self.spec.features.max_categories
        if categories <= most:
            return categories
        if any(FAMILIES[family].is_learner for family in self.spec.train.chosen()):
            return min(most, _FEW_INDICATORS)
        self.notes.append(
            f"{name} has {categories:,} categories; those past the commonest {most:,} count as "
            "one (features.max_categories). The additive family learns them all."
        )
        return most

    def _regimes(self, data: Dataset) -> Step | None:
        fleet = self.spec.features.fleet
        settings, sensors = self._settings(data), self._sensors(data)
        if fleet and fleet.settings and not settings:
            self.notes.append("No column matches features.fleet.settings, so there is one regime.")
        if not (settings and sensors):
            return None

        def readings(batch: Batch) -> np.ndarray:
            return batch.frame.columns([*settings, *sensors])[batch.wanted]

        sample = data.sample(self.executor, self.plan.training(), REGIME_SAMPLE, readings)
        conditions, values = np.hsplit(sample, [len(settings)])
        clusters = Clusters.find(settings, conditions, values, self.spec.seed)
        found = len(clusters.centres)
        self.notes.append(f"Operating regimes: {found}, found from {len(sample):,} training rows.")
        if found == 1:
            return None

        def spreads(batch: Batch) -> dict[int, ColumnMoments]:
            conditions, values = np.hsplit(readings(batch), [len(settings)])
            regime = np.where(np.isnan(conditions).all(axis=1), -1, clusters.assign(conditions))
            return {int(at): ColumnMoments.of(values[regime == at]) for at in np.unique(regime)}

        return Regimes.fit(clusters, sensors, self._pass(data, spreads, add_by_key))

    def _scale(self, data: Dataset) -> Step:
        spread = self._pass(data, lambda batch: ColumnMoments.of(batch.values))
        scale = Scale.fit(data.features.names, spread, self.spec.features.scale)
        used = {*scale.names, *scale.flagged}
        if not used:
            raise DataError(f"{self.spec.data.train}: every feature is constant in training rows.")
        why = "constant within each regime" if data.features.step(Regimes) else "constant"
        self.left_out |= {name: why for name in data.features.names if name not in used}
        return scale

    def _states(self, data: Dataset) -> Step | None:
        regimes, sensors = data.features.step(Regimes), self._sensors(data)
        if not (regimes and sensors):
            return None
        by_regime = self._pass(
            data, lambda batch: moments_by_regime(batch.frame, batch.wanted, sensors), add_by_key
        )
        return States.fit(sensors, by_regime) if len(by_regime) == len(regimes.mean) else None

    def _trends(self, data: Dataset) -> Step | None:
        fleet, sensors = self.spec.fleet, self._sensors(data)
        if not fleet or fleet.windows == []:
            return None
        if not self.spec.features.fleet and len(sensors) > _MOST_UNASKED_SENSORS:
            self.notes.append("There are too many sensors for trends, unless features.fleet asks.")
            return None
        self._cadence = cadence = Cadence.of(self.executor, data, sensors)
        if not cadence.sensors:
            return None
        # With no cap the whole life matters, and its early part tells more, the longer it is.
        baseline = fleet.baseline or cadence.windows(self._reach)[1 if self._reach else 2]
        own = {"windows": self._windows(cadence), "baseline": baseline, "from_first_reading": True}
        return Trends(sensors=cadence.sensors, **own)

    def _changes(self, data: Dataset) -> Step | None:
        if not (cadence := self._cadence):
            return None
        windows, time = (
            self._windows(cadence),
            self.spec.data.time if cadence.is_irregular else None,
        )
        counters = f" Counters: {', '.join(cadence.counters)}." if cadence.counters else ""
        self.notes.append(f"Windows: {', '.join(map(str, windows))} rows.{counters}")
        if not (cadence.counters or time):
            return None
        return Changes(counters=cadence.counters, time=time, windows=[1, *windows])

    def _windows(self, cadence: Cadence) -> list[int]:
        asked = self.spec.fleet.windows if self.spec.fleet else None
        return sorted(set(asked or cadence.windows(self._reach)))

    @property
    def _reach(self) -> float | None:
        return self.spec.data.life.reach if self.spec.data.life else None

    def _rolling(self, data: Dataset) -> Step | None:
        trends, sensors = data.features.step(Trends), self._sensors(data)
        windows = sorted(set(self.spec.features.rolling) - set(trends.windows if trends else ()))
        return Rolling(sensors=sensors, windows=windows) if windows and sensors else None

    def _pca(self, data: Dataset) -> Step | None:
        keep = self.spec.features.pca
        return Pca.fit(self._pass(data, lambda b: Moments.of(b.values)), keep) if keep else None

    def _products(self, data: Dataset) -> Step | None:
        return Products() if self.spec.features.products else None

    def _pass(self, data: Dataset, summarise: Callable[[Batch], T], merge: Merge[T] = add) -> T:
        return data.reduce(self.executor, self.plan.training(), summarise, merge)

    def _settings(self, data: Dataset) -> list[str]:
        fleet = self.spec.features.fleet
        patterns = [p + end for p in (fleet.settings if fleet else ()) for end in ("", "=*")]
        return [name for name in data.features.names if matches(name, patterns)]

    def _sensors(self, data: Dataset) -> list[str]:
        others = {self.spec.data.time, *self._settings(data), *self.summaries}
        numeric = set(data.features.encoder.numeric) - others
        measured = [name for name in data.features.names if name in numeric]
        states = data.features.step(States)
        return measured + states.names if states else measured

    def _checked(self, names: list[str]) -> list[str]:
        if len(names) > MAX_FEATURES:
            raise SpecError(
                f"features: these settings make {len(names):,} features, and the limit is "
                f"{MAX_FEATURES:,}. Narrow features.use, or lower features.max_categories."
            )
        for name, uses in Counter(names).items():
            if uses > 1:
                raise DataError(f"Column {name!r} has the name of a derived feature. Rename it.")
        return names


def _distinct_categories(counts: Counter[str]) -> list[str]:
    """Commonest first. A rare `south` beside `South` is a slip, but `aa` beside `Aa` may not be."""
    commonest: dict[object, str] = {}
    values = []
    for value in sorted(counts, key=lambda value: (-counts[value], value)):
        usual = commonest.setdefault(spelling_key(value), value)
        if counts[value] >= min(_ROWS_TO_LEARN_FROM, counts[usual] / 4):
            values.append(value)
    return values


def _stems(values: list[str]) -> list[list[str]]:
    """The first word and the first two, commonest first, for as long as those group the values."""
    stems: list[list[str]] = []
    for words in (1, 2) if len(values) > _MANY_NAMES else ():
        counts = count_categories(first_words(pa.array(values), words))
        if len(counts) > len(values) / 3:
            break
        stems.append(sorted(counts, key=lambda stem: (-counts[stem], stem)))
    return stems


def _no_rows(names: list[str]) -> Frame:
    return Frame(names, np.empty((0, len(names))), np.empty(0, int), np.empty(0))


def _seasons(profile: Profile) -> list[str]:
    """Those that the data repeats: with less than that, a season is the trend in disguise."""
    span = (profile.max or 0) - (profile.min or 0)
    seasons = [season for season, days in SEASONS.items() if span >= 1.5 * days]
    return [season for season in seasons if season != "day" or profile.type == "timestamp"]
