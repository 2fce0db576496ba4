"""Joining logged predictions to true values by key, in the executors, and summing their errors."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from upath import UPath

from emberfit.dataset.columns import LIFE, OBSERVED, PROBLEM, UNCAPPED
from emberfit.dataset.hashing import mix
from emberfit.dataset.partitions import PARTITION_VALUES, numbers, read_blocks
from emberfit.execution.executor import Executor
from emberfit.execution.shuffle import shuffle
from emberfit.features.moments import add_by_key
from emberfit.features.target import Target
from emberfit.ingest.cells.column import as_text
from emberfit.models.classification import histogram
from emberfit.models.pipeline import OUTPUTS
from emberfit.models.risk import RiskSums
from emberfit.monitoring.measures import POOLS, Measure, add_sums, sums_of, truth_of
from emberfit.monitoring.timeline import Timeline
from emberfit.monitoring.training import TrainingRows
from emberfit.scoring.keys import find_column, key_hashes
from emberfit.scoring.log import HASH, LogEntry, Logged

_TRUTH, _LOG, _LEARNED = range(3)
_VALUES_PER_ROW = 12

Source = tuple[int, str, Any]
"""Which of the three it is, a partition, and the log's entry or the version that learned."""


@dataclass(frozen=True)
class LiveSums:
    """Of one measure. All but `by_period` are of the judged version alone."""

    by_period: pd.DataFrame
    """By version, period and pool."""
    by_group: pd.DataFrame
    counts: Counter[str]
    ranking: dict[str, Any]
    """Of probabilities: their `histogram`, or a fleet's `risks`."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            add_sums(self.by_period, other.by_period),
            add_sums(self.by_group, other.by_group),
            self.counts + other.counts,
            add_by_key(self.ranking, other.ranking),
        )


@dataclass(frozen=True)
class Matched:
    counts: Counter[str]
    measures: dict[str, LiveSums]

    def __add__(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts, add_by_key(self.measures, other.measures))


@dataclass(frozen=True)
class Matcher:
    version: int
    trainings: dict[int, TrainingRows]
    key: list[str]
    target: Target
    measures: list[Measure]
    timeline: Timeline
    time: str | None
    group: str | None
    unit: str | None
    """Set if a unit's rows err together. They then stay in one task."""
    now: float
    """The latest time among the true values, on a fleet's calendar."""

    def match(
        self, executor: Executor, truth: list[str], log: list[Logged], rows: int, scratch: UPath
    ) -> Matched:
        """`rows` is about how many the true values, the log and the training runs have."""
        sources: list[Source] = [(_TRUTH, partition, None) for partition in truth]
        sources += [(_LOG, partition, own.entry) for own in log for partition in own.partitions]
        for version, training in self.trainings.items():
            if training.has(self.key):
                sources += [(_LEARNED, partition, version) for partition in training.partitions]
        buckets = 1 + rows * _VALUES_PER_ROW // PARTITION_VALUES
        return reduce(add, shuffle(executor, sources, self._read, self._sum, buckets, scratch))

    def _read(self, source: Source) -> Iterator[tuple[pa.Table, np.ndarray]]:
        kind, partition, about = source
        routes = [self.unit] if self.unit and self.measures[0].horizon else []
        if kind == _LEARNED:
            tables = self.trainings[about].learned_rows(partition, [*self.key, *routes])
        else:
            tables = read_blocks(partition)
        for table in tables:
            if kind == _LOG:
                columns, table = self._logged(table, about), _inputs(table, about)
            else:
                columns = self._true(table) if kind == _TRUTH else {"version": about}
                keys = key_hashes(table, self.key)
                columns |= {"key": keys.fill_null(0), "has_key": keys.is_valid()}
            columns |= {"source": kind} | self._placing(table)
            rows = pa.table({name: _column(own, len(table)) for name, own in columns.items()})
            route = key_hashes(table, routes).fill_null(0) if routes else rows["key"]
            yield rows, np.asarray(route)

    def _true(self, table: pa.Table) -> dict[str, Any]:
        if self.measures[0].horizon:
            units = key_hashes(table, [str(self.unit)]).fill_null(0).to_numpy()
            lives = {"series": mix(units, table[LIFE].to_numpy()) >> 11}  # exact as a double
            return truth_of(table, self.target, (OBSERVED, UNCAPPED)) | lives
        found, objective = truth_of(table, self.target, None), self.measures[0].objective
        actual, is_given = found["actual"], table[self.target.column].is_valid().to_numpy()
        fits = objective.is_probability or objective.accepts(actual, actual)  # type: ignore[arg-type]
        is_valid = ~np.isnan(actual) & fits & (found["weight"] >= 0)
        return found | {"invalid": (is_given & ~is_valid) | table[PROBLEM].is_valid().to_numpy()}

    def _logged(self, table: pa.Table, entry: LogEntry) -> dict[str, Any]:
        columns = {name: table[name] for name in entry.outputs}
        columns |= {"key": table[HASH], "version": entry.version}
        return columns | {"scored_at": entry.scored_at.timestamp() / 86_400}

    def _placing(self, table: pa.Table) -> dict[str, Any]:
        """As much as the table tells of each row's time, group, unit and exposure."""
        wanted = self.time, self.group, self.unit, self.target.exposure
        time, group, unit, exposure = (find_column(name, table.column_names) for name in wanted)
        found: dict[str, Any] = {}
        for role, name in (("time", time), ("exposure", exposure)):
            if name and table[name].type != pa.string():
                found[role] = numbers(table[name])
        if group:
            found["group"] = as_text(table[group].combine_chunks())
        if unit:
            found["pool"] = key_hashes(table, [unit]).fill_null(0).to_numpy() % POOLS
        return found

    def _sum(self, _: int, table: pa.Table) -> Matched:
        counts: Counter[str] = Counter()
        outputs = list(dict.fromkeys([*OUTPUTS, *(own.output for own in self.measures)]))
        placing = ["time", "group", "pool", "exposure"]
        known = ["key", "has_key", "invalid", "weight", "actual", "observed", "failed", "series"]
        frame = table.to_pandas()
        truth, log, learned = (
            frame[frame.source == kind].reindex(columns=columns)
            for kind, columns in (
                (_TRUTH, [*known, *placing]),
                (_LOG, ["key", "version", "scored_at", *outputs, *placing]),
                (_LEARNED, ["key", "version"]),
            )
        )
        truth = self._usable(truth, counts)
        counts["awaiting"] = log.key[~log.key.isin(truth.key)].nunique()
        truth = _keep(truth, truth.key.isin(log.key), counts, "unmatched")
        rows = log.merge(truth, on="key", suffixes=("_logged", ""))
        for name in placing:
            rows[name] = rows[name].where(rows[name].notna(), rows[f"{name}_logged"])
        rows = self._placed(self._one_for_each_key(rows, learned, counts), counts)
        counts["matched"] = len(rows)
        found = {own.output: self._errors(own, rows) for own in self.measures if len(rows)}
        return Matched(counts, found)

    def _usable(self, truth: pd.DataFrame, counts: Counter[str]) -> pd.DataFrame:
        """One true value for each key."""
        value = "observed" if self.measures[0].horizon else "actual"
        truth = _keep(truth, ~truth.invalid.eq(True), counts, "invalid")
        truth = _keep(truth, truth.has_key.eq(True), counts, "no_key")
        truth = _keep(truth, truth[value].notna() & (truth.weight > 0), counts, "no_value")
        truth = truth.sort_values(["key", "weight", "time", "group"])  # a shuffle keeps no order
        truth = _keep(truth, ~truth.duplicated(["key", value]), counts, "copies")
        return _keep(truth, ~truth.key.duplicated(keep=False), counts, "conflicting")

    def _one_for_each_key(
        self, rows: pd.DataFrame, learned: pd.DataFrame, counts: Counter[str]
    ) -> pd.DataFrame:
        """The judged version's latest prediction or else another's, unless it learned the row."""
        matched, has_learned = rows.key.nunique(), np.zeros(len(rows), bool)
        for version, training in self.trainings.items():
            if training.has(self.key):
                seen = rows.key.isin(learned.key[learned.version == version])
            else:
                seen = (rows.time <= training.end) & np.isfinite(training.end)
            has_learned |= ((rows.version == version) & seen).to_numpy()
        rows = rows[~has_learned]
        counts["learned"] = matched - rows.key.nunique()
        in_one_run = rows.groupby(["key", "scored_at"]).prediction
        agree = np.isclose(in_one_run.transform("min"), in_one_run.transform("max"), 1e-9, 0)
        rows = rows.assign(is_judged=rows.version == self.version, is_ambiguous=~agree)
        rows = rows.sort_values(["key", "is_judged", "scored_at", "prediction"])
        counts["rescored"] = int((rows.groupby("key").scored_at.nunique() > 1).sum())
        rows = rows.drop_duplicates("key", keep="last")
        return _keep(rows, ~rows.is_ambiguous, counts, "ambiguous")

    def _placed(self, rows: pd.DataFrame, counts: Counter[str]) -> pd.DataFrame:
        """With a period, a pool and a group. As in training, an exposure of 0 leaves a row out."""
        rows = _keep(rows, rows.exposure != 0, counts, "no_value")
        period = rows.scored_at
        if self.timeline.column:
            rows = _keep(rows, rows.time.notna(), counts, "no_time")
            period = self.timeline.starts(rows.time.to_numpy(float))
        pool = rows.pool.fillna(rows.key % POOLS)
        return rows.assign(period=period, pool=pool, group=rows.group.fillna("(missing)"))

    def _errors(self, measure: Measure, matched: pd.DataFrame) -> LiveSums:
        rows = measure.settled(matched, self.now)
        terms, own = measure.terms(rows), rows[rows.is_judged]
        ranking: dict[str, Any] = {}
        if measure.is_risk and measure.horizon and len(own):
            lives = own.assign(age=0.0, split="test", judged=True, failed=own.failed == 1)
            risk, weight = own.prediction.to_numpy(), own.weight.to_numpy()
            ranking["risks"] = RiskSums.of(lives, risk, weight, measure.horizon)
        elif measure.objective.is_probability and len(own):
            ranking["histogram"] = histogram(own)
        return LiveSums(
            sums_of(terms, rows, ["version", "period", "pool"]),
            sums_of(terms[rows.is_judged[terms.index]], rows, ["group"]),
            Counter(pending=len(matched) - len(rows), censored=len(rows) - len(terms)),
            ranking,
        )


def _inputs(table: pa.Table, entry: LogEntry) -> pa.Table:
    """The input's columns in the log, under their own names."""
    return pa.table(table.columns[: len(entry.columns)], entry.columns)


def _column(values: Any, count: int) -> Any:
    return pa.repeat(values, count) if np.isscalar(values) else values


def _keep(rows: pd.DataFrame, kept: pd.Series, counts: Counter[str], why: str) -> pd.DataFrame:
    counts[why] += int((~kept).sum())
    return rows[kept]
