"""Assign every row to training, validation or test, and lay the rows out for the later stages."""

from collections import Counter
from dataclasses import replace
from math import ceil, log2

import numpy as np
from upath import UPath

from emberfit.dataset.columns import OBSERVED, Profile
from emberfit.dataset.partitions import PARTITION_VALUES, list_partitions, read_schema
from emberfit.dataset.plan import NO_LABEL, SUBSETS, By, Plan
from emberfit.dataset.spans import continuations
from emberfit.dataset.splitting.partitioner import Partitioner
from emberfit.dataset.splitting.positions import Positions, Splitter
from emberfit.dataset.splitting.roles import assign_roles, with_the_unit
from emberfit.errors import DataError
from emberfit.execution.shuffle import shuffle
from emberfit.ingest.lives.labels import needs_whole_lives
from emberfit.models.targets import TargetFinder
from emberfit.results.regression import SplitResult
from emberfit.runs.run import Run
from emberfit.spec.regression import RegressionSpec
from emberfit.storage.files import remove

DEFAULT_FOLDS = 5
FEWEST_DATES = 5
"""An undeclared date column with fewer values is a kind of category, not a timeline."""
FEWEST_PERIODS = 8
ENOUGH_VALIDATION = {"unit": 200, "time": 2000, "row": 2000}
"""With fewer units or rows than this, one validation set is too noisy to choose a model on."""

Columns = dict[str, Profile]


def run(run: Run, out: UPath) -> SplitResult:
    spec, ingest = run.spec_as(RegressionSpec), run.ingest
    columns, count = ingest.profiles, ingest.rows.kept
    roles = assign_roles(spec, columns, count, ingest.clocks)
    keys = roles.inputs | {n: columns[n].type for n in (spec.data.unit, spec.data.time) if n}
    needed = [*keys, *filter(None, [spec.data.weight, spec.data.exposure])]
    train, test = run.partitions("ingest", "train"), _test_partitions(run, needed)
    buckets = 2 ** max(1, ceil(log2(count * len(columns) / PARTITION_VALUES)))
    why_survival = spec.why_survival(columns[spec.target].nulls > 0)
    label = OBSERVED if why_survival else spec.target
    labelled = count if why_survival else count - columns[spec.target].nulls
    splitter = Splitter(run.executor, train, list(keys), label, labelled, spec.seed)
    by, positions = _positions(splitter, spec, columns, out / "copies", buckets)
    if by == "time":
        roles = with_the_unit(spec, roles, columns)
    if positions.label_tells_rows_apart:
        keys[spec.target] = columns[spec.target].type

    shares = _shares(spec, by, len(positions.sample), bool(test))
    cutoffs, schema, to = positions.cutoffs(shares), read_schema(train[0]), out / "rows"
    continues = _test_continues(run, spec, train, test)
    how = positions.locate, cutoffs, by == "time", label, continues
    layout = Partitioner(spec, schema, list(keys), *how, to)
    sources = [(own, False) for own in positions.partitions] + [(own, True) for own in test]
    written = shuffle(run.executor, sources, layout.read, layout.write, buckets, out)
    remove(out / "copies")
    counts = {code: n for code, n in sorted(sum(written, Counter()).items()) if code != NO_LABEL}
    has_units = bool(spec.data.unit)
    plan = Plan(by=by, validation_block=len(shares) - 2, counts=counts, has_units=has_units)
    from_train = plan.segments(*SUBSETS[:-1] if test else SUBSETS)
    weightless = 0 if why_survival else labelled - plan.rows(from_train)
    _check(plan, spec, positions, weightless)
    finder = TargetFinder(run.executor, spec, columns, list_partitions(to), plan, from_train)
    target, why, notes = (
        finder.survival(why_survival, cutoffs) if why_survival else (*finder.find(), [])
    )

    method = positions.method + (f"; tested on {spec.data.test}" if test else "")
    method += ", which continues its units' histories" * continues
    unlabelled = f"{spec.data.test} has no labels, so the test rows come from data.train."
    notes += [unlabelled] if spec.data.test and not test else []
    if weightless:
        notes.append(f"Rows left out for a weight or an exposure of 0: {weightless:,}")
    if why:
        notes.insert(0, f"Loss: {target.loss}, since {why} (train.loss)")
    return SplitResult(
        target=target,
        loss=target.loss,
        why_loss=why,
        rows=ingest.rows.model_dump() | plan.sizes(),
        split=by,
        plan=plan,
        method=method,
        test_file=bool(test),
        time=spec.data.time or (positions.column if by == "time" else None),
        inputs=roles.inputs,
        left_out=roles.left_out,
        key_columns=keys,
        headline=[f"Split {method}: {_sizes(plan)} rows", *notes],
    )


def _test_partitions(run: Run, needed: list[str]) -> list[str]:
    """None, unless data.test has labels to judge by."""
    source = run.ingest.sources.get("test")
    if not (source and source.labelled):
        return []
    if absent := [name for name in needed if name not in source.columns]:
        raise DataError(
            f"{source.location} lacks the columns {', '.join(map(repr, absent[:10]))}. "
            "Add them, or list them in features.drop."
        )
    return run.partitions("ingest", "test")


def _test_continues(run: Run, spec: RegressionSpec, train: list[str], test: list[str]) -> bool:
    unit, time = spec.data.unit, spec.data.time
    if not (test and unit and time) or needs_whole_lives(spec.data):
        return False
    return bool(continuations(run.executor, train, test, unit, time))


def _positions(
    splitter: Splitter, spec: RegressionSpec, columns: Columns, scratch: UPath, buckets: int
) -> tuple[By, Positions]:
    data, by = spec.data, spec.split.by
    if by == "auto" and data.unit and data.time and not data.life:
        return _panel_positions(splitter, spec, columns[data.unit], columns[data.time])
    if data.unit and by in ("auto", "unit"):
        if data.life and not data.life.all_failed:
            return "unit", splitter.by_unit_and_outcome(data.unit)
        return "unit", splitter.by_unit(data.unit, columns[data.unit].distinct or 0)
    if by != "row" and (time := data.time or _date_column(spec, columns, splitter.count)):
        positions = splitter.by_time(time)
        if data.time or by == "time" or len(np.unique(positions.sample)) >= FEWEST_DATES:
            return "time", positions
    if by == "time":
        raise DataError(f"split.by: {data.train} has no date column. Name one in data.time.")
    if data.unit:
        raise DataError("split.by: row would put one unit on both sides. Use unit or time.")
    return "row", splitter.by_row(scratch, buckets)


def _panel_positions(
    splitter: Splitter, spec: RegressionSpec, unit: Profile, time: Profile
) -> tuple[By, Positions]:
    """Judge a model as it will be used: on the same units at later times, or on new units."""
    later, units = splitter.by_time(time.name), unit.distinct or 0
    held_out = spec.split.validation + spec.split.test
    (cutoff,) = later.cutoffs([1 - held_out, held_out])
    spans = splitter.spans(unit.name, time.name, cutoff, units)
    objection = spans.why_not_by_time(cutoff, time.type in ("date", "timestamp"))
    if len(np.unique(later.sample)) < FEWEST_PERIODS:
        objection = objection or "there are too few times to hold out the latest"
    if not objection:
        why = f"since they mostly belong to a {unit.name} seen earlier"
        return "time", replace(later, method=f"{later.method}, {why}")
    whole = splitter.by_unit(unit.name, units)
    return "unit", replace(whole, method=f"{whole.method}, since {objection}")


def _date_column(spec: RegressionSpec, columns: Columns, count: int) -> str | None:
    """The first date column that varies and that nearly every row has."""
    for name, profile in columns.items():
        dated = profile.type in ("date", "timestamp") and profile.min != profile.max
        if dated and profile.nulls <= 0.05 * count and spec.uses(name):
            return name
    return None


def _shares(spec: RegressionSpec, by: By, size: int, test_file: bool) -> list[float]:
    """The share of each training block, then of the validation and the test block."""
    split = spec.split
    test = 0.0 if test_file else max(split.test, 1 / max(size, 1))
    train = 1 - split.validation - test
    folds = split.folds
    if folds is None:
        folds = 0 if size * split.validation >= ENOUGH_VALIDATION[by] else DEFAULT_FOLDS
    blocks = folds + 1 if by == "time" or not folds else folds  # the earliest block only trains
    return [*[train / blocks] * blocks, split.validation, test]


def _sizes(plan: Plan) -> str:
    return ", ".join(f"{rows:,} {subset}" for subset, rows in plan.sizes().items())


def _check(plan: Plan, spec: RegressionSpec, positions: Positions, weightless: int) -> None:
    folds = plan.folds()
    if len(folds) < (spec.split.folds or 1) or not plan.segments("test"):
        things = {"unit": "units", "time": "distinct times", "row": "distinct rows"}[plan.by]
        cause = f"A weight or an exposure of 0 leaves out {weightless:,} rows. " * bool(weightless)
        raise DataError(
            f"{spec.data.train}: too few {things} ({len(np.unique(positions.sample)):,}) to split "
            f"{positions.method}. That gives {_sizes(plan)} rows and {len(folds)} usable folds. "
            f"{cause}Add data, or change split.by, split.folds or the shares."
        )
