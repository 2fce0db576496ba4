"""A fine histogram of each curve's rows: what grids, bandwidths and comparisons are made from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from emberfit.kernels.axis import Axis
from emberfit.kernels.moments import BinMoments
from emberfit.kernels.ragged import Ragged, by_curve

_NORMAL_SPREADS = {0.25: 1.349, 0.1: 2.563, 0.025: 3.920, 0.005: 5.152, 0.0: 6.0}
"""For a share cut from each tail, the width of the rest of a standard normal."""
_LIKE = {"low": "x", "high": "x", "weight": "rows", "weight_squared": "weight"}
_USUAL = {"rows": 1, "y": 0.0, "scatter": 0.0}
"""What a column of a sketch is, unless it is given."""


@dataclass(frozen=True)
class Sketch:
    """Each curve's bins, of any widths, in the order of x.

    What describes a curve is an array whose last axis runs over the curves.
    """

    layout: Ragged
    y_unit: np.ndarray
    """For each curve, what `y`, `scatter` and all that follows from them count y in."""
    rows: np.ndarray
    low: np.ndarray
    high: np.ndarray
    weight: np.ndarray
    weight_squared: np.ndarray
    x: np.ndarray
    y: np.ndarray
    """The bins' means."""
    scatter: np.ndarray
    """Σ w (y − the bin's mean)²."""

    @classmethod
    def of(cls, layout: Ragged, y_unit: np.ndarray | None = None, **columns: np.ndarray) -> Self:
        columns = {n: np.broadcast_to(v, len(columns["x"])) for n, v in _USUAL.items()} | columns
        for name, other in _LIKE.items():
            columns.setdefault(name, columns[other])
        return cls(layout, np.ones(len(layout)) if y_unit is None else y_unit, **columns)

    @classmethod
    def of_rows(cls, curve: np.ndarray, count: int, fields: dict[str, np.ndarray]) -> Self:
        """A bin for each distinct x. Fields are x and perhaps y and w."""
        layout, order = by_curve(curve, fields["x"], count)
        x, own = fields["x"][order], {n: v[order] for n, v in fields.items() if n != "x"}
        if (w := own.pop("w", None)) is not None:
            own |= {"weight": w, "weight_squared": w * w}
        rows, is_new = cls.of(layout, x=x, **own), np.append(True, x[1:] != x[:-1])
        is_new[layout.first] = True
        if is_new.all():
            return rows
        ties = Ragged(np.append(np.flatnonzero(is_new), len(x)))
        sums = {n: ties.sum(getattr(rows, n)) for n in ("rows", "weight", "weight_squared")}
        y = ties.sum(rows.weight * rows.y) / sums["weight"]
        scatter = ties.sum(rows.weight * (rows.y - ties.repeat(y)) ** 2)
        return cls.of(layout.only(is_new), x=x[is_new], y=y, scatter=scatter, **sums)

    @classmethod
    def of_values(cls, *samples: np.ndarray) -> Self:
        """A curve for each sample's finite values, of which there must be one."""
        finite = [values[np.isfinite(values)].astype(float) for values in samples]
        curve = Ragged.of_sizes(list(map(len, finite))).curve
        return cls.of_rows(curve, len(samples), {"x": np.concatenate(finite)})

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """Those that `of` needs to make it again."""
        usual = _USUAL | {name: getattr(self, other) for name, other in _LIKE.items()}
        own = {name: getattr(self, name) for name in usual}
        differing = (n for n, v in own.items() if v is not usual[n] and (v != usual[n]).any())
        return {"x": self.x} | {name: own[name] for name in differing}

    def __len__(self) -> int:
        return len(self.layout)

    def take(self, curves: np.ndarray) -> Self:
        if np.array_equal(curves, np.arange(len(self))):
            return self
        layout, at = self.layout.take(curves)
        return self._at(at, layout, self.y_unit[curves])

    def only(self, bins: np.ndarray) -> Self:
        return self if bins.all() else self._at(bins, self.layout.only(bins), self.y_unit)

    def replacing(self, curves: np.ndarray, other: Self) -> Self:
        """With the other's curves in place of these, which are in order."""
        if len(curves) == len(self):
            return other
        layout = Ragged.of_sizes(np.append(self.layout.sizes, other.layout.sizes))
        names = {"y_unit", *self.columns, *other.columns}
        both = {name: np.append(getattr(self, name), getattr(other, name)) for name in names}
        chosen = np.arange(len(self))
        chosen[curves] = len(self) + np.arange(len(other))
        return self.of(layout, **both).take(chosen)

    def along(self, axis: Axis) -> Self:
        """With x in the units of the bandwidth."""
        if not axis.is_log.any():
            return self
        low, high, x = (axis.forward(v, self.layout.curve) for v in (self.low, self.high, self.x))
        return replace(self, low=low, high=high, x=x)

    def as_moments(self, with_y: bool = False) -> BinMoments:
        """The rows as if each sat at its bin's mean."""
        sums, origin = {"w": self.weight.astype(float)}, np.zeros(len(self))
        if with_y:
            offset = self.y - self.layout.repeat(origin := self.y_median)
            sums |= {"wy": self.weight * offset, "wyy": self.scatter + self.weight * offset**2}
            if not np.array_equal(self.weight, self.weight_squared):
                sums["ww"] = self.weight_squared
        powers = {name: total[None, :] for name, total in sums.items()}
        return BinMoments(self.layout, self.x, self.x, powers, origin, self.y_unit)

    def overlaps(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Which bins reach into their curve's range."""
        return (self.high >= self.layout.repeat(low)) & (self.low <= self.layout.repeat(high))

    @property
    def is_exact(self) -> np.ndarray:
        """Whether each bin holds one value, so that nothing is lost."""
        return self.layout.sum(self.low != self.high) == 0

    @property
    def ends(self) -> np.ndarray:
        return np.array([self.low[self.layout.first], self.high[self.layout.last]])

    @cached_property
    def count(self) -> np.ndarray:
        return self.layout.sum(self.rows)

    @cached_property
    def total(self) -> np.ndarray:
        return self.layout.sum(self.weight).astype(float)

    @cached_property
    def size(self) -> np.ndarray:
        """The effective number of rows (Kish): their count, if weights are equal."""
        return self.total**2 / self.layout.sum(self.weight_squared)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Of a value for each bin."""
        return self.layout.sum(self.weight * values) / self.total

    @property
    def y_median(self) -> np.ndarray:
        return self._y_quantiles[1]

    @property
    def y_spread(self) -> np.ndarray:
        """The range of the middle nine tenths of the bins' means."""
        return self._y_quantiles[2] - self._y_quantiles[0]

    @property
    def y_deviation(self) -> np.ndarray:
        offsets = self.y - self.layout.repeat(self.mean(self.y))
        return np.sqrt(self.layout.sum(self.scatter) / self.total + self.mean(offsets**2))

    @property
    def deviation(self) -> np.ndarray:
        scale = np.ptp(self.ends, axis=0)  # squares of 1e200 would overflow
        offsets = self.x - self.layout.repeat(self.quantile(0.5))
        offsets /= self.layout.repeat(np.where(scale > 0, scale, 1))
        variance = self.mean((offsets - self.layout.repeat(self.mean(offsets))) ** 2)
        return scale * np.sqrt(variance * self.size / np.maximum(self.size - 1, 1))

    def quantile(self, share: Any) -> np.ndarray:
        """NumPy's default quantile, with each bin's rows taken as evenly spread over it."""
        first, last, below = self.layout.first, self.layout.last, self._weight_below
        rank = below[first] + share * (self.total - self.weight[last] / self.rows[last])
        at = np.clip(np.searchsorted(below, rank, "right") - 1, first, last)
        row = (rank - below[at]) / self.weight[at] * self.rows[at]
        gaps, following = self.rows[at] - 1, self.low[np.minimum(at + 1, last)]
        within = np.clip(row / np.maximum(gaps, 1), 0, 1) * (self.high[at] - self.low[at])
        return self.low[at] + within + np.clip(row - gaps, 0, 1) * (following - self.high[at])

    def share_before(self, at: np.ndarray, curve: Any = slice(None)) -> np.ndarray:
        """The share of its curve's weight that lies before each of these bins."""
        below, offsets = self._weight_below, self.layout.offsets
        return (below[at] - below[offsets[:-1]][curve]) / np.diff(below[offsets])[curve]

    def share_up_to(self, x: np.ndarray, curve: np.ndarray) -> np.ndarray:
        """The share in bins that lie wholly at or below each x."""
        return self.share_before(self.layout.search(self.high, x, curve, "right"), curve)

    def share_below(self, x: np.ndarray, curve: Any) -> np.ndarray:
        """The share at values less than each x, with a part of the bin that it lies in."""
        at = np.maximum(self.layout.search(self.low, x, curve) - 1, self.layout.first[curve])
        low, high = self.low[at], self.high[at]
        part = (np.clip(x, low, high) - low) / np.where(high > low, high - low, 1)
        part = np.where(x > high, 1, part)
        return (1 - part) * self.share_before(at, curve) + part * self.share_before(at + 1, curve)

    def share_outside(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        ends = np.array([low, np.nextafter(high, np.inf)])
        below, up_to = self.share_below(ends, np.arange(len(self)))
        return below + (1 - up_to)

    @cached_property
    def core(self) -> np.ndarray:
        """The quartiles or, if they are equal, wider quantiles; and the deviation they imply."""
        core = np.zeros((3, len(self)))
        for share, spread in _NORMAL_SPREADS.items():
            low, high = self.quantile(share), self.quantile(1 - share)
            core = np.where(core[2] > 0, core, [low, high, (high - low) / spread])
        return core

    def bulk(self, widest: np.ndarray | None = None) -> np.ndarray:
        """The range of the data without its far tails.

        It holds every value within five core widths of the core, and the middle 99%. If that is
        wider than `widest`, by default 200 core widths, a smaller middle is tried.
        """
        (low, high, _), curve = self.core, np.arange(len(self))
        fence, first, last = 5 * (high - low), self.layout.first, self.layout.last
        shares = np.array([[0.005, 0.01, 0.025, 0.05, 0.1, 0.25]]).T
        shares = np.maximum(shares, np.minimum(2 / self.count, 0.25))  # one row is never a tail
        start = np.minimum(low - fence, self.quantile(shares))
        stop = np.maximum(high + fence, self.quantile(1 - shares))
        inner = np.minimum(self.layout.search(self.high, start, curve), last)
        outer = np.maximum(self.layout.search(self.low, stop, curve, "right") - 1, first)
        start, stop = np.maximum(start, self.low[inner]), np.minimum(stop, self.high[outer])
        fitting = np.argmax(stop - start <= (40 * fence if widest is None else widest), axis=0)
        start, stop = start[fitting, curve], stop[fitting, curve]
        return np.where(stop > start, [start, stop], [low, high])

    @cached_property
    def step(self) -> np.ndarray:
        """The usual gap between values if most rows share theirs, as integers do; else 0."""
        tied = self.weight * ((self.low == self.high) & (self.rows > 1))
        is_rounded = (self.layout.sizes > 1) & (self.layout.sum(tied) >= self.total / 2)
        if not is_rounded.any():
            return np.zeros(len(self))
        gaps = np.append(np.diff(self.x), np.inf)
        gaps[self.layout.last] = np.inf
        nearest = np.minimum(gaps, np.roll(gaps, 1))
        return np.where(is_rounded, self.layout.quantiles(nearest, 0.5, weights=tied)[0], 0)

    @cached_property
    def is_mass(self) -> np.ndarray:
        """Which bins are one value, such as 0 or a cap, with far more rows than those beside it."""
        if self.rows.max() < 10:
            return np.zeros(len(self.x), bool)
        is_single = self.low == self.high
        per_value = np.where(is_single, self.rows, np.maximum(self.rows / 4, 1))
        before, after = np.roll(per_value, 1), np.roll(per_value, -1)
        before[self.layout.first] = after[self.layout.last] = 0
        least = np.maximum(10 * np.maximum(before, after), self.layout.repeat(0.01 * self.count))
        is_mass = is_single & (self.rows >= least)
        has_rest = (self.layout.sum(~is_mass) > 1) & (self.layout.sum(self.rows * ~is_mass) >= 10)
        return is_mass & self.layout.repeat(has_rest)

    def resolves(self, bins: float) -> np.ndarray:
        """Whether the core spans at least so many of its widest bin."""
        low, high, _ = self.core
        widest = self.layout.max((self.high - self.low) * self.overlaps(low, high))
        return widest <= (high - low) / bins

    @cached_property
    def _weight_below(self) -> np.ndarray:
        return np.append(0.0, np.cumsum(self.weight))

    @cached_property
    def _y_quantiles(self) -> np.ndarray:
        if not self.y.any():
            return np.zeros((3, len(self)))
        return self.layout.quantiles(self.y, 0.05, 0.5, 0.95)

    def _at(self, bins: np.ndarray, layout: Ragged, y_unit: np.ndarray) -> Self:
        return self.of(layout, y_unit, **{name: own[bins] for name, own in self.columns.items()})
