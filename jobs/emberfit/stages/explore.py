"""Looking at an input outside any pipeline: how it is read, and what moves with a target."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from operator import add
from typing import Any
from uuid import uuid4

import numpy as np

from emberfit.dataset.columns import Profile
from emberfit.dataset.partitions import list_partitions, matrix, numbers
from emberfit.dataset.sampling import sampled_blocks
from emberfit.errors import DataError
from emberfit.execution.executor import Executor
from emberfit.features.moments import Pairs
from emberfit.features.ranking import ranking, spearman
from emberfit.ingest.intake import ingest_sources
from emberfit.ingest.result import IngestResult
from emberfit.ingest.window import Span
from emberfit.runs.run import choose_executor
from emberfit.spec.load import build_spec
from emberfit.spec.pipeline import Spec, Trigger
from emberfit.spec.regression import RegressionSpec
from emberfit.storage.files import as_path, remove
from emberfit.workspace import Workspace

EXACT_ROWS = 20_000_000
"""Spearman's coefficient is exact up to here: one task holds a whole column."""


class Inspection(Spec):
    """Reads every column as a run would read those that it uses."""

    name: str = "inspect"
    kind: str = "inspect"

    def uses(self, column: str) -> bool:
        return True


def inspect_input(
    workspace: Workspace, location: str, overrides: Mapping[str, Any]
) -> IngestResult:
    spec = build_spec(Inspection, {"data": {"train": location}}, "inspect", overrides)
    with _ingested(workspace, spec, strict=False) as (_, ingest, _):
        return ingest


def rank_input(workspace: Workspace, spec: RegressionSpec) -> dict[str, Any]:
    """Of the input's own columns, with no split and no features."""
    with _ingested(workspace, spec, strict=True) as (executor, ingest, partitions):
        others = [profile for profile in ingest.columns if profile.name != spec.target]
        offered = [profile for profile in others if spec.features.offers(profile.name)]
        inputs = [profile for profile in offered if profile.type != "text"]
        if not inputs:
            raise DataError(f"{spec.data.train}: no column but the target holds numbers or dates.")
        target, names = ingest.profiles[spec.target], [profile.name for profile in inputs]
        if target.type == "text":
            raise DataError(f"{spec.data.train}: the target {target.name!r} must hold numbers.")
        share = min(1, EXACT_ROWS / ingest.rows.kept)

        def sums(partition: str) -> Iterator[Pairs]:
            return (Pairs.of(*block) for block in _labelled(partition, inputs, target))

        def read(columns: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for seed, partition in enumerate(partitions):
                yield from _labelled(partition, [inputs[at] for at in columns], target, share, seed)

        pairs = executor.reduce(sums, add, partitions)
        ranks = spearman(executor, read, len(names), round(share * ingest.rows.kept))
    sampled = [f"Spearman's coefficient is from {share:.1%} of the rows."] * (share < 1)
    return {
        "ranking": ranking(names, pairs, ranks),
        "rows": ingest.rows,
        "left_out": {profile.name: "text" for profile in offered if profile.type == "text"},
        "notes": [*ingest.headline, *ingest.outlier_notes(names), *sampled],
    }


@contextmanager
def _ingested(
    workspace: Workspace, spec: Spec, strict: bool
) -> Iterator[tuple[Executor, IngestResult, list[str]]]:
    executor = choose_executor(workspace, spec)
    out = as_path(workspace.runs) / "_explore" / uuid4().hex
    span = Span.of(spec.data, Trigger(), datetime.now(UTC))
    try:
        ingest = ingest_sources(spec, workspace, executor, out, span, strict)
        yield executor, ingest, list_partitions(out / "train")
    finally:
        remove(out)


def _labelled(
    partition: str, inputs: list[Profile], target: Profile, share: float = 1, seed: int = 0
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for table in sampled_blocks(partition, [own.name for own in (target, *inputs)], share, seed):
        rows = table.filter(table[target.name].is_valid()) if target.nulls else table
        values = matrix(rows, [own.name for own in inputs], [own.limit for own in inputs])
        label = numbers(rows[target.name], target.limit)
        yield values / [own.scale for own in inputs], label / target.scale
