"""Pearson and Spearman correlations with the target, with missing values left out pair by pair."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import ceil

import numpy as np
from typing_extensions import TypedDict

from emberfit.execution.executor import Executor
from emberfit.features.dataset import Dataset
from emberfit.features.moments import Pairs

TASK_VALUES = 30_000_000
"""How many values one task ranks; it takes a single column at least."""
SPEARMAN_ROWS = 200_000
"""In a pipeline, past this many rows, ranks come from a sample whose size the report states."""

Reader = Callable[[np.ndarray], Iterable[tuple[np.ndarray, np.ndarray]]]
"""Yields the given columns and the label, a batch of rows at a time."""


class Correlation(TypedDict):
    feature: str
    pearson: float | None
    spearman: float | None
    rows: int


def correlate(executor: Executor, data: Dataset) -> tuple[list[Correlation], int]:
    """The ranking over the training rows, and how many of them Spearman's coefficient saw."""
    segments, names = data.plan.segments("train"), data.features.names
    pairs = pearson(executor, data, segments)
    fewer, share = data.thinned(segments, min(SPEARMAN_ROWS, 2 * TASK_VALUES // len(names)))
    rows = round(data.plan.rows(segments) * share * len(fewer.partitions) / len(data.partitions))

    def read(columns: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch in fewer.batches(segments):
            sampled = batch.sampled(share)
            yield batch.observed()[sampled][:, columns], batch.label[sampled]

    return ranking(names, pairs, spearman(executor, read, len(names), rows)), rows


def pearson(executor: Executor, data: Dataset, segments: list[int]) -> Pairs:
    return data.reduce(executor, segments, lambda batch: Pairs.of(batch.observed(), batch.label))


def spearman(executor: Executor, read: Reader, columns: int, rows: int) -> np.ndarray:
    """Ranks need a whole column in one place, so here tasks divide the columns, not the rows."""

    def of_group(group: np.ndarray) -> list[float]:
        blocks, labels = zip(*read(group), strict=True)
        label = np.concatenate(labels)
        label_ranks = midranks(label)
        whole = (np.concatenate([block[:, at] for block in blocks]) for at in range(len(group)))
        return [_rank_correlation(values, label, label_ranks) for values in whole]

    tasks = min(columns, max(2, ceil(columns * rows / TASK_VALUES)))
    return np.concatenate(executor.map(of_group, np.array_split(np.arange(columns), tasks)))


def midranks(values: np.ndarray) -> np.ndarray:
    """Tied values share the mean of their ranks."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[group]


def _rank_correlation(values: np.ndarray, label: np.ndarray, label_ranks: np.ndarray) -> float:
    present = ~np.isnan(values)
    if not present.all():
        values, label_ranks = values[present], midranks(label[present])
    return float(Pairs.of(midranks(values)[:, None], label_ranks).correlation()[0])


def ranking(names: Sequence[str], pairs: Pairs, ranks: np.ndarray) -> list[Correlation]:
    """Strongest first by Pearson's r; undefined ones last."""
    r, rows = pairs.correlation(), pairs.count
    order = np.argsort(-np.nan_to_num(np.abs(r), nan=-1), kind="stable")
    return [
        {"feature": names[at], "pearson": r[at], "spearman": ranks[at], "rows": rows[at]}
        for at in order
    ]
