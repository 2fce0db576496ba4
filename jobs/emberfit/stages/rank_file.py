"""The ranking of a whole file's own columns, with no split and no features."""

from collections.abc import Iterator
from math import ceil
from operator import add
from typing import Any

import numpy as np

from emberfit.engine.tasks import flat_map_reduce
from emberfit.errors import DataError
from emberfit.features.moments import Pairs
from emberfit.features.ranking import ranking, spearman
from emberfit.runs.files import remove
from emberfit.runs.folder import Run
from emberfit.runs.manifest import Trigger
from emberfit.spec.pipeline import Spec
from emberfit.spec.regression import RegressionSpec
from emberfit.stages.runner import run_task
from emberfit.stages.start import start_run
from emberfit.tables import ingested
from emberfit.tables.columns import Profile
from emberfit.tables.parts import numbers, read_blocks
from emberfit.workspace import Workspace

EXACT_ROWS = 20_000_000
"""Spearman's coefficient is exact up to here: one task holds a whole column."""


def rank_file(workspace: Workspace, spec: Spec) -> dict[str, Any]:
    run = start_run(workspace, spec, Trigger(quick=True))
    try:
        run_task(run, "ingest")
        return _rank(run)
    finally:
        remove(run.folder)


def _rank(run: Run) -> dict[str, Any]:
    spec, ingest = run.spec_as(RegressionSpec), run.summary("ingest")
    target, rows = spec.target, ingest["rows"]["kept"]
    profiles = ingested.profiles(run)
    kinds = {n: p.type for n, p in profiles.items() if n != target and spec.features.offers(n)}
    names = [name for name, kind in kinds.items() if kind != "text"]
    if not names:
        raise DataError(f"{spec.data.train}: no column but the target holds numbers or dates.")
    parts, stride = ingested.parts(run), ceil(rows / EXACT_ROWS)
    spark = run.spark_for(rows * len(names))

    inputs, label = [profiles[name] for name in names], profiles[target]

    def sums(part: str) -> Iterator[Pairs]:
        return (Pairs.of(*block) for block in _labelled(part, inputs, label))

    def read(columns: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for part in parts:
            for values, labels in _labelled(part, [inputs[at] for at in columns], label):
                yield values[::stride].copy(order="K"), labels[::stride].copy()

    pairs = flat_map_reduce(spark, sums, add, parts)
    sampled = [f"Spearman's coefficient is from one row in {stride}."] if stride > 1 else []
    return {
        "ranking": ranking(names, pairs, spearman(spark, read, len(names), rows // stride)),
        "rows": ingest["rows"],
        "left_out": {name: "text" for name, kind in kinds.items() if kind == "text"},
        "notes": [*ingest["headline"], *ingested.outlier_notes(run, names), *sampled],
    }


def _labelled(
    part: str, inputs: list[Profile], target: Profile
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for table in read_blocks(part, [own.name for own in (target, *inputs)]):
        labelled = table.filter(table[target.name].is_valid())
        label, *values = (numbers(labelled[p.name], p.limit) / p.scale for p in (target, *inputs))
        yield np.array(values).T, label
