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
    columns = ingested.profiles(run).items()
    kinds = {n: p.type for n, p in columns if n != target and spec.features.offers(n)}
    names = [name for name, kind in kinds.items() if kind != "text"]
    if not names:
        raise DataError(f"{spec.data.train}: no column but the target holds numbers or dates.")
    parts, stride = ingested.parts(run), ceil(rows / EXACT_ROWS)
    spark = run.spark_for(rows * len(names))

    def sums(part: str) -> Iterator[Pairs]:
        return (Pairs.of(*block) for block in _labelled(part, names, target))

    def read(columns: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for part in parts:
            for values, label in _labelled(part, [names[at] for at in columns], target):
                yield values[::stride].copy(order="K"), label[::stride].copy()

    pairs = flat_map_reduce(spark, sums, add, parts)
    sampled = [f"Spearman's coefficient is from one row in {stride}."] if stride > 1 else []
    return {
        "ranking": ranking(names, pairs, spearman(spark, read, len(names), rows // stride)),
        "rows": ingest["rows"],
        "left_out": {name: "text" for name, kind in kinds.items() if kind == "text"},
        "notes": [*ingest["headline"], *sampled],
    }


def _labelled(part: str, names: list[str], target: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for table in read_blocks(part, [target, *names]):
        labelled = table.filter(table[target].is_valid())
        yield np.array([numbers(labelled[name]) for name in names]).T, numbers(labelled[target])
