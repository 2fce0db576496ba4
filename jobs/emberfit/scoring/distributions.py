"""Small summaries of columns, and how far one has moved from another."""

import math
from collections.abc import Iterator, Mapping
from operator import add
from statistics import median
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from emberfit.dataset.columns import DEFAULT_LIMIT
from emberfit.dataset.partitions import numbers
from emberfit.dataset.sampling import sampled_blocks
from emberfit.execution.executor import Executor
from emberfit.ingest.cells.spelling import respelt
from emberfit.spec.data import ColumnType

SAMPLE_ROWS = 25_000
SAMPLE_CELLS = 5_000_000
QUANTILES = 500
CATEGORIES = 50
COMPARED = ("integer", "number", "boolean", "text")
"""Not dates and times, which are bound to move on."""

_BINS = 10


class Distribution(BaseModel):
    rows: int
    missing: float
    """The share of empty cells. The rest describes the others."""
    quantiles: list[float] = []
    """Of numbers: evenly spaced, so that they stand in for the values."""
    shares: dict[str, float] = {}
    """Of text and booleans: the commonest values'."""

    @classmethod
    def of(cls, cells: pa.ChunkedArray, limit: float = np.inf, points: int = QUANTILES) -> Self:
        quantiles, shares = [], {}
        if cells.type in (pa.string(), pa.bool_()):
            present = cells.drop_null().to_pandas()
            shares = present.astype(str).value_counts(normalize=True).head(CATEGORIES).to_dict()
        else:
            present = np.sort((values := numbers(cells, limit))[~np.isnan(values)])
            points = min(len(present), points)
            quantiles = present[(2 * np.arange(points) + 1) * len(present) // (2 * points)].tolist()
        missing = 1 - len(present) / max(len(cells), 1)
        return cls(rows=len(cells), missing=missing, quantiles=quantiles, shares=shares)

    def median_only(self) -> Self:
        return self.model_copy(update={"quantiles": self.quantiles and [self.median], "shares": {}})

    @property
    def median(self) -> float | None:
        return median(self.quantiles) if self.quantiles else None


def summarise(
    executor: Executor,
    partitions: list[str],
    types: Mapping[str, ColumnType],
    rows: int,
    limits: Mapping[str, float] | None = None,
    unless: str = "",
    training: Mapping[str, Distribution] | None = None,
) -> dict[str, Distribution]:
    """Each comparable column of `rows` rows, from one bounded sample.

    Rows that have a value in the column `unless` are left out, and are not among `rows`.
    Categories are spelt as in `training`, and numbers past their `limits` count as missing.
    """
    names = [name for name, kind in types.items() if kind in COMPARED]
    if not (names and rows):
        return {}
    share = min(SAMPLE_ROWS, SAMPLE_CELLS / len(names)) / rows
    wanted = list(filter(None, [*names, unless]))

    def sampled(number: int) -> Iterator[list[pa.Table]]:
        yield list(sampled_blocks(partitions[number], wanted, share, number))

    sample = pa.concat_tables(executor.reduce(sampled, add, range(len(partitions))))
    sample = sample.filter(sample[unless].is_null()) if unless else sample
    found, points = {}, QUANTILES if len(names) < 200 else QUANTILES // 5
    for name in names:
        known = list(training[name].shares) if training and types[name] == "text" else []
        cells = respelt(sample[name], known) if known else sample[name]
        if cells.type == pa.string() and types[name] == "integer":  # scoring reads codes as text
            cells = pa.chunked_array([pd.to_numeric(cells.to_pandas(), errors="coerce")])
        limit = limits.get(name, DEFAULT_LIMIT) if limits is not None else np.inf
        found[name] = Distribution.of(cells, limit, points)
    return found


def distance(training: Distribution, now: Distribution) -> tuple[float, float]:
    """The share of rows that would have to change bins, and what chance alone may make it.

    This is total variation over training's deciles or commonest values, with a bin for empty cells.
    """
    before, after = _binned(training, training), _binned(now, training)
    # Chance gives 0.4 √(bins / rows) on average, and seldom twice that.
    chance = 0.8 * math.sqrt(np.count_nonzero(before) * (1 / training.rows + 1 / now.rows))
    return float(np.abs(before - after).sum() / 2), min(chance, 1.0)


def _binned(found: Distribution, training: Distribution) -> np.ndarray:
    if training.quantiles:
        last = len(training.quantiles) - 1
        edges = sorted({training.quantiles[at * last // _BINS] for at in range(1, _BINS)})
        values = np.array(found.quantiles)
        # A value on an edge has a bin of its own, so that a constant that moves is seen.
        bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
        shares = np.bincount(bins, minlength=2 * len(edges) + 1) / max(len(values), 1)
    else:
        common = [found.shares.get(value, 0) for value in list(training.shares)[: 2 * _BINS]]
        shares = np.array([*common, max(0, 1 - sum(common))])
    return np.append(shares * (1 - found.missing), found.missing)
