"""Column statistics that are gathered as rows are written, and that add up across tasks."""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pandas.util import hash_array

from emberfit.dataset.columns import ADDED, FAR_BITS, Profile
from emberfit.dataset.partitions import numbers
from emberfit.spec.data import ColumnType

EVERYDAY_CODES = (99, 99.9)
"""Also common as prices, ages and percentages, so they must stand out further."""
USUAL_CODES = frozenset(
    [*EVERYDAY_CODES, -99, -200, -99.9, -99.99, -999.9, -999.99, -999.25, -9999.9, 999.9, 9999.9]
    + [sign * (10**digits - 1) for sign in (-1, 1) for digits in range(3, 10)]
)
"""Numbers that instruments and surveys write for a missing value."""

_SKETCH = 4096
_ENDS = 10
_VAST_BITS = 60
"""Past a gap of so many doublings, up to half of the values can be outliers, and not just 5%."""


@dataclass
class Statistics:
    count: int = 0
    nulls: int = 0
    total: Fraction = Fraction()
    """Of values or, for text, of words. Exact, so that merging neither overflows nor rounds."""
    low: float = np.inf
    high: float = -np.inf
    """Of the values that are not counted in `codes`."""
    codes: Counter[float] = field(default_factory=Counter)
    hashes: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))
    """The smallest hashes of the distinct values, whose density gives their number."""
    exponents: Counter[int] = field(default_factory=Counter)
    """How many non-zero numbers each power of 2 is the first to exceed."""
    ends: list[float] = field(default_factory=list)
    """The largest of the blocks' extremes and outliers, for messages. Integers keep every digit."""

    @classmethod
    def of(cls, values: pa.Array) -> Self:
        found = cls(len(values) - values.null_count, values.null_count)
        values = values.drop_null()
        if not found.count:
            return found
        if values.type in (pa.string(), pa.int64()):
            distinct = values.unique().to_numpy(zero_copy_only=False)
            found.hashes = np.sort(hash_array(distinct, categorize=False))[:_SKETCH].copy()
        if values.type == pa.string():
            found.total = Fraction(found.count + pc.sum(pc.count_substring(values, " ")).as_py())
        else:
            found._measure(numbers(values), may_hold_codes=not pa.types.is_temporal(values.type))
        if values.type in (pa.int64(), pa.float64()):
            found._measure_sizes(values.to_numpy())
        return found

    def _measure(self, values: NDArray[np.float64], may_hold_codes: bool) -> None:
        self.low, self.high = float(values.min()), float(values.max())
        shrink = 2**64 if max(-self.low, self.high) > 1e280 else 1
        self.total = shrink * Fraction((values / float(shrink)).sum())
        if may_hold_codes and not USUAL_CODES.isdisjoint((self.low, self.high)):
            is_code = np.isin(values, list(USUAL_CODES))
            codes, counts = np.unique(values[is_code], return_counts=True)
            self.codes = Counter(dict(zip(codes.tolist(), counts.tolist(), strict=True)))
            others = values[~is_code]
            self.low, self.high = others.min(initial=np.inf), others.max(initial=-np.inf)

    def _measure_sizes(self, values: NDArray[Any]) -> None:
        floats = values.astype(float, copy=False)
        self.exponents = _exponents(floats)
        ends, bulk = [values.min().item(), values.max().item()], self.magnitude()
        if bulk is not None and bulk < max(self.exponents):
            ends += np.unique(values[np.abs(floats) >= 2.0**bulk]).tolist()
        self.ends = _largest(ends)

    def add(self, other: Self) -> None:
        self.count += other.count
        self.nulls += other.nulls
        self.total += other.total
        self.exponents.update(other.exponents)
        self.ends = _largest(self.ends + other.ends)
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.codes.update(other.codes)
        if len(other.hashes):
            self.hashes = np.union1d(self.hashes, other.hashes)[:_SKETCH].copy()

    def profile(self, name: str, kind: ColumnType) -> Profile:
        distinct = self._distinct() if kind in ("integer", "text") else None
        if not self.count:
            return Profile(name, kind, self.nulls, distinct=distinct)
        mean = float(self.total / self.count)
        if kind == "text":
            return Profile(name, kind, self.nulls, distinct=distinct, words=mean)
        low, high = float(min([self.low, *self.codes])), float(max([self.high, *self.codes]))
        return Profile(name, kind, self.nulls, mean, low, high, distinct)

    def magnitude(self) -> int | None:
        """The power of 2 that bounds the numbers, but for a few that lie past a wide gap."""
        count = above = self.exponents.total()
        for exponent, following in pairwise(sorted(self.exponents)):
            above -= self.exponents[exponent]
            gap = following - exponent
            if gap > FAR_BITS and above <= count * (0.5 if gap > _VAST_BITS else 0.05):
                return exponent
        return max(self.exponents, default=None)

    def count_from(self, limit: float) -> int:
        """How many numbers are at least as large as this power of 2."""
        return sum(n for exponent, n in self.exponents.items() if 2.0 ** (exponent - 1) >= limit)

    def suspect_codes(self) -> dict[float, int]:
        """Usual codes that are repeated and lie far outside the other values, with their counts."""
        spread = self.high - self.low

        def is_far(code: float) -> bool:
            if code in EVERYDAY_CODES:
                return self._is_small_scale(code / 4)
            gap = max(self.low - code, code - self.high)
            return gap > spread * (2 if self._has_long_tail() else 1) or code < 0 <= self.low

        codes = self.codes.items() if spread >= 0 else ()
        return {code: count for code, count in codes if count > 1 and is_far(code)}

    def _has_long_tail(self) -> bool:
        """Amounts that mostly lie near 0 leave wide gaps among their largest, real values."""
        total = self.total - sum(Fraction(code) * count for code, count in self.codes.items())
        return self.low >= 0 and 50 * total < Fraction(self.high) * (
            self.count - self.codes.total()
        )

    def _is_small_scale(self, limit: float) -> bool:
        """Whether the other values are measurements or ratings under the limit, not prices."""
        spread, levels = self.high - self.low, len(self.hashes) - len(self.codes)
        is_sparse = len(self.hashes) > 0 and levels < spread / 2
        return -limit < self.low < self.high < limit and not is_sparse

    def _distinct(self) -> int:
        if len(self.hashes) < _SKETCH:
            return len(self.hashes)
        return min(self.count, round((_SKETCH - 1) * 2.0**64 / float(self.hashes[-1])))


@dataclass
class Written:
    """The rows that went into some Parquet files."""

    rows: int = 0
    columns: dict[str, Statistics] = field(default_factory=dict)

    @classmethod
    def to(cls, file: pq.ParquetWriter, table: pa.Table) -> Self:
        """Write the rows, and profile them on the way."""
        if len(table):
            file.write_table(table)
        names = [name for name in table.column_names if name not in ADDED]
        return cls(
            len(table), {name: Statistics.of(table[name].combine_chunks()) for name in names}
        )

    def add(self, other: Self) -> Self:
        self.rows += other.rows
        add_by_name(self.columns, other.columns)
        return self


def add_by_name(totals: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
    """For statistics, tallies and scans: all start empty, and `add` another of their kind."""
    for name, other in others.items():
        totals.setdefault(name, type(other)()).add(other)
    return totals


def _largest(values: list[float]) -> list[float]:
    return sorted(set(values), key=lambda value: (-abs(value), -value))[:_ENDS]


def _exponents(values: NDArray[np.float64]) -> Counter[int]:
    """Read from the doubles' bits, where 0 stands for zero and for all below 1e-308."""
    counts = np.bincount((values.view(np.int64) >> 52) & 2047)
    found = 1 + np.flatnonzero(counts[1:])
    return Counter(dict(zip((found - 1022).tolist(), counts[found].tolist(), strict=True)))
