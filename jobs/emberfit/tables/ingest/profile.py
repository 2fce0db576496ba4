"""Column statistics that are gathered as rows are written, and that add up across tasks."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.util import hash_array

from emberfit.spec.data import ColumnType
from emberfit.tables.columns import Profile
from emberfit.tables.parts import numbers

EVERYDAY_CODES = (99, 99.9)
"""Also common as prices, ages and percentages, so they must stand out further."""
USUAL_CODES = frozenset(
    [*EVERYDAY_CODES, -99, -200, -99.9, -99.99, -999.9, -999.99, -999.25, -9999.9, 999.9, 9999.9]
    + [sign * (10**digits - 1) for sign in (-1, 1) for digits in range(3, 10)]
)
"""Numbers that instruments and surveys write for a missing value."""

_SKETCH = 4096


@dataclass
class Statistics:
    count: int = 0
    nulls: int = 0
    sums: list[float] = field(default_factory=list)
    """Of values or, for text, of words. Kept apart so that no order of merging alters the mean."""
    low: float = np.inf
    high: float = -np.inf
    """Of the values that are not counted in `codes`."""
    codes: Counter[float] = field(default_factory=Counter)
    hashes: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))
    """The smallest hashes of the distinct values, whose density gives their number."""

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
            found.sums = [found.count + pc.sum(pc.count_substring(values, " ")).as_py()]
        else:
            found._measure(numbers(values), may_hold_codes=not pa.types.is_temporal(values.type))
        return found

    def _measure(self, values: NDArray[np.float64], may_hold_codes: bool) -> None:
        self.sums, self.low, self.high = [values.sum()], values.min(), values.max()
        if may_hold_codes and not USUAL_CODES.isdisjoint((self.low, self.high)):
            is_code = np.isin(values, list(USUAL_CODES))
            codes, counts = np.unique(values[is_code], return_counts=True)
            self.codes = Counter(dict(zip(codes.tolist(), counts.tolist(), strict=True)))
            others = values[~is_code]
            self.low, self.high = others.min(initial=np.inf), others.max(initial=-np.inf)

    def add(self, other: Self) -> None:
        self.count += other.count
        self.nulls += other.nulls
        self.sums += other.sums
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.codes.update(other.codes)
        if len(other.hashes):
            self.hashes = np.union1d(self.hashes, other.hashes)[:_SKETCH].copy()

    def profile(self, name: str, kind: ColumnType) -> Profile:
        distinct = self._distinct() if kind in ("integer", "text") else None
        if not self.count:
            return Profile(name, kind, self.nulls, distinct=distinct)
        mean = float(sum(self.sums) / self.count)
        if kind == "text":
            return Profile(name, kind, self.nulls, distinct=distinct, words=mean)
        low, high = float(min([self.low, *self.codes])), float(max([self.high, *self.codes]))
        return Profile(name, kind, self.nulls, mean, low, high, distinct)

    def suspect_codes(self) -> dict[float, int]:
        """Usual codes that are repeated and lie far outside the other values, with their counts."""
        spread = self.high - self.low

        def is_far(code: float) -> bool:
            if code in EVERYDAY_CODES:
                return self._is_small_scale(code / 4)
            gap = max(self.low - code, code - self.high)
            return gap > spread or code < 0 <= self.low

        codes = self.codes.items() if spread >= 0 else ()
        return {code: count for code, count in codes if count > 1 and is_far(code)}

    def _is_small_scale(self, limit: float) -> bool:
        """Whether the other values are measurements or ratings under the limit, not prices."""
        spread, levels = self.high - self.low, len(self.hashes) - len(self.codes)
        is_sparse = len(self.hashes) > 0 and levels < spread / 2
        return -limit < self.low < self.high < limit and not is_sparse

    def _distinct(self) -> int:
        if len(self.hashes) < _SKETCH:
            return len(self.hashes)
        return min(self.count, round((_SKETCH - 1) * 2.0**64 / float(self.hashes[-1])))
