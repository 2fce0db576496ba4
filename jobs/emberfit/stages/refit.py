"""refit: once the recipe has been judged, fit it on every labelled row of data.train."""

from collections.abc import Iterator
from operator import add
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.dataset.partitions import partition_path, read_partition, write_partition
from emberfit.dataset.plan import KEY, SEGMENT, SUBSETS, in_segments
from emberfit.models.pipeline import Pipeline
from emberfit.models.recipe import Recipe
from emberfit.report.formats import number, percent
from emberfit.results.regression import RefitResult, SelectResult, SplitResult
from emberfit.runs.run import Run
from emberfit.stages import features


def run(run: Run, out: UPath) -> RefitResult:
    split = run.read(SplitResult)
    chosen, model = run.read(SelectResult).model, Pipeline.load(run.folder / "select" / "model")
    segments = split.plan.segments(*SUBSETS[:-1] if split.test_file else SUBSETS)
    if segments != split.plan.final().train:
        cv = features.single_fold(run, segments, out)
        model = Recipe.parse(chosen).fit(cv, model.intervals, model.key_columns, split.time)
    model.save(out / "model")

    rows = split.plan.rows(segments)
    latest = _record_rows(run, segments, out / "seen")
    through = f", through {split.time} {latest}" if latest is not None else ""
    return RefitResult(
        segments=segments,
        rows=rows,
        label_mean=_label_mean(run, segments),
        model=chosen,
        trained_through=latest,
        headline=[
            f"The final model learned from all {rows:,} labelled rows{through}",
            *_describe_correction(model),
        ],
    )


def _label_mean(run: Run, segments: list[int]) -> float:
    """By which a later run sees that labels were corrected. Of text, the positive class's share."""
    split = run.read(SplitResult)
    target, profile = split.target, run.ingest.profiles[split.target.column]
    if profile.type != "text":
        return profile.mean or 0

    def positives(partition: str) -> Iterator[float]:
        table = read_partition(partition, [target.column, SEGMENT])
        yield target.values(table)[in_segments(table, segments)].sum()

    total = run.executor.reduce(positives, add, run.partitions("split", "rows"))
    return total / split.plan.rows(segments)


def _describe_correction(model: Pipeline) -> list[str]:
    if not (correction := model.correction):
        return []
    shift = correction.shift
    size = (
        number(abs(shift) * model.label_scale)
        if correction.link == "identity"
        else percent(abs(shift))
    )
    side, change = ("above", "raised") if shift > 0 else ("below", "lowered")
    return [
        f"The latest rows lie {size} {side} its fit, so later ones are {change} by "
        + ("as much" if correction.damping == 1 else "up to as much")
    ]


def _record_rows(run: Run, segments: list[int], folder: UPath) -> object:
    """Write their keys, so that the model is never judged on them. Returns their latest time."""
    partitions, time = run.partitions("split", "rows"), run.read(SplitResult).time

    def record(number: int) -> Iterator[list[Any]]:
        table = read_partition(partitions[number], [KEY, SEGMENT, *filter(None, [time])])
        table = table.filter(in_segments(table, segments))
        write_partition(partition_path(folder, number), pa.table({"key": table[KEY]}))
        yield [pc.max(table[time]).as_py() if time else None]

    latest = run.executor.reduce(record, add, range(len(partitions)))
    return max((time for time in latest if time is not None), default=None)
