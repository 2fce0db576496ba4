"""Made-up rows that stand in for the training table, from the signature's summaries alone.

Each column takes one value from each of as many equally likely strata as there are rows (a Latin
hypercube). So a function of one column has nearly its training mean over them, but the columns are
independent of each other.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from emberfit.dataset.columns import MICROS_PER_DAY
from emberfit.ingest.cells.column import ARROW_TYPES, as_text
from emberfit.scoring.distributions import Distribution
from emberfit.scoring.signature import Signature
from emberfit.spec.data import ColumnType


def background(
    signature: Signature, types: Mapping[str, ColumnType], rows: int, random: np.random.Generator
) -> pa.Table:
    """So many rows of these columns."""
    columns = {}
    for name, kind in types.items():
        if found := signature.distributions.get(name):
            values = _typical(found, rows)
        else:
            values = _over_range(signature, name, rows, random)
        columns[name] = _typed(values, kind).take(random.permutation(rows))
    return pa.table(columns)


def _typical(found: Distribution, rows: int) -> pa.Array:
    """The middle of each stratum. Empty cells also stand for categories too rare to be listed."""
    values = [*found.quantiles, *found.shares]  # it has one or the other
    shares = list(found.shares.values()) or [1 / len(values) for _ in values]
    ends = (1 - found.missing) * np.cumsum(shares)
    return pa.array([*values, None]).take(np.searchsorted(ends, (np.arange(rows) + 0.5) / rows))


def _over_range(
    signature: Signature, name: str, rows: int, random: np.random.Generator
) -> pa.Array:
    """For dates and keys. With no range the cells are empty, and the model imputes them."""
    if name not in signature.ranges or name == signature.reading.get("unit"):
        return pa.nulls(rows)
    low, high = signature.ranges[name]
    # Even steps could land on the same weekday or hour every time.
    return pa.array(low + (high - low) * (np.arange(rows) + random.random(rows)) / rows)


def _typed(values: pa.Array, kind: ColumnType) -> pa.Array:
    """Summaries hold dates as days since 1970, codes as numbers and booleans as text."""
    if kind == "text":
        return as_text(values)
    if kind in ("date", "timestamp") and values.type == pa.float64():
        micros = (values.to_numpy() * MICROS_PER_DAY).astype(np.int64)
        values = pa.array(micros, ARROW_TYPES["timestamp"])
    return values.cast(ARROW_TYPES[kind], safe=False)
