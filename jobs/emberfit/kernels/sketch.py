"""A fine histogram of one curve's rows: what grids, bandwidths and reports are chosen from."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from emberfit.kernels.moments import BinMoments

_NORMAL_SPREADS = {0.25: 1.349, 0.1: 2.563, 0.025: 3.920, 0.005: 5.152, 0.0: 6.0}
"""For a share cut from each tail, the width of the rest of a standard normal."""


@dataclass(frozen=True)
class Sketch:
    """Bins of any widths, in the order of x. Each knows its least and greatest value."""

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
    y_unit: float = 1.0
    """What `y`, `scatter` and all that follows from them count y in."""

    @classmethod
    def of_moments(cls, bins: BinMoments) -> Self:
        weight, offset = bins.sums["w"][:2]
        y, squares = (bins.sums.get(name, [0 * weight])[0] for name in ("wy", "wyy"))
        x = np.fmin(np.fmax(bins.origin + bins.unit * (offset / weight), bins.low), bins.high)
        scatter = np.maximum(squares - y * y / weight, 0)
        mean = bins.y_origin + y / weight
        weights = weight, bins.sums["ww"][0]
        return cls(bins.rows, bins.low, bins.high, *weights, x, mean, scatter, bins.y_unit)

    @classmethod
    def of_values(cls, values: np.ndarray) -> Self:
        """A bin for each distinct finite value."""
        x, rows = np.unique(values[np.isfinite(values)].astype(float), return_counts=True)
        weight, zeros = rows.astype(float), np.zeros(len(x))
        return cls(rows, x, x, weight, weight, x, zeros, zeros)

    def as_moments(self) -> BinMoments:
        """The rows as if each sat at its bin's mean."""
        offset = self.y - self.y_median
        sums = {
            "w": self.weight,
            "ww": self.weight_squared,
            "wy": self.weight * offset,
            "wyy": self.scatter + self.weight * offset**2,
        }
        powers = {name: total[None, :] for name, total in sums.items()}
        return BinMoments(
            self.rows, self.x, self.x, self.x, 1.0, powers, self.y_median, self.y_unit
        )

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {f.name: np.broadcast_to(getattr(self, f.name), len(self.x)) for f in fields(self)}

    @classmethod
    def of_columns(cls, columns: dict[str, Any]) -> Self:
        """Format 1 has no `y_unit`."""
        unit: dict[str, Any] = {"y_unit": float(next(iter(columns.get("y_unit", ())), 1))}
        return cls(**columns | unit)

    def only(self, bins: np.ndarray) -> Self:
        return self.of_columns({name: values[bins] for name, values in self.columns.items()})

    def overlaps(self, low: float, high: float) -> np.ndarray:
        """Which bins reach into this range."""
        return (self.high >= low) & (self.low <= high)

    @cached_property
    def total(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def size(self) -> float:
        """The effective number of rows (Kish): their count, if weights are equal."""
        return self.total**2 / float(self.weight_squared.sum())

    @cached_property
    def y_median(self) -> float:
        return float(np.median(self.y))

    @property
    def y_spread(self) -> float:
        """The range of the middle nine tenths of the bins' means."""
        return float(np.ptp(np.quantile(self.y, [0.05, 0.95], method="nearest")))

    @property
    def y_deviation(self) -> float:
        offsets = self.y - np.average(self.y, weights=self.weight)
        return math.sqrt((self.scatter.sum() + self.weight @ offsets**2) / self.total)

    @property
    def deviation(self) -> float:
        offsets = self.x - self.quantile(0.5)
        scale = np.abs(offsets).max() or 1.0  # squares of 1e200 would overflow
        variance = np.cov(offsets / scale, aweights=self.weight, ddof=0)
        return float(scale * math.sqrt(variance * self.size / max(self.size - 1, 1)))

    def quantile(self, share: float) -> float:
        """NumPy's default quantile, with each bin's rows taken as evenly spread over it."""
        ranks, values = self._ranks
        return float(np.interp(share * ranks[-1], ranks, values))

    def share_below(self, points: np.ndarray) -> np.ndarray:
        """The share of the weight at values less than each point."""
        at = np.maximum(np.searchsorted(self.low, points, "left") - 1, 0)
        low, high = self.low[at], self.high[at]
        part = (np.clip(points, low, high) - low) / np.where(high > low, high - low, 1)
        part = np.where(points > high, 1, part)
        return (np.cumsum(self.weight)[at] - (1 - part) * self.weight[at]) / self.total

    def share_outside(self, low: float, high: float) -> float:
        below, up_to = self.share_below(np.array([low, math.nextafter(high, math.inf)]))
        return 0.0 if low <= self.low[0] and high >= self.high[-1] else float(below + 1 - up_to)

    @cached_property
    def core(self) -> tuple[float, float, float]:
        """The quartiles or, if they are equal, wider quantiles; and the deviation they imply."""
        for share in _NORMAL_SPREADS:
            low, high = self.quantile(share), self.quantile(1 - share)
            if high > low:
                break
        return low, high, (high - low) / _NORMAL_SPREADS[share]

    def bulk(self, widest: float | None = None) -> tuple[float, float]:
        """The range of the data without its far tails.

        It holds every value within five core widths of the core, and the middle 99%. If that is
        wider than `widest`, by default 200 core widths, a smaller middle is tried.
        """
        low, high, _ = self.core
        fence = 5 * (high - low)
        ranges = []
        for share in (0.005, 0.01, 0.025, 0.05, 0.1, 0.25):
            share = max(share, min(2 / self.rows.sum(), 0.25))  # one row is never a tail of its own
            start = min(low - fence, self.quantile(share))
            stop = max(high + fence, self.quantile(1 - share))
            inside = self.overlaps(start, stop)
            ranges.append((max(start, self.low[inside][0]), min(stop, self.high[inside][-1])))
        fitting = (ends for ends in ranges if ends[1] - ends[0] <= (widest or 40 * fence))
        start, stop = next(fitting, ranges[0])
        return (float(start), float(stop)) if stop > start else (low, high)

    @cached_property
    def step(self) -> float:
        """The usual gap between values if most rows share theirs, as integers do; else 0."""
        tied = (self.low == self.high) & (self.rows > 1)
        if len(self.x) < 2 or self.weight[tied].sum() < self.total / 2:
            return 0.0
        gaps = np.diff(self.x)
        nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))[tied]
        return float(np.quantile(nearest, 0.5, weights=self.weight[tied], method="inverted_cdf"))

    def without_spikes(self) -> Self:
        """The rest, if a few values such as 0 or a cap hold far more rows than those beside."""
        beside = np.maximum(np.append(self.rows[1:], 0), np.append(0, self.rows[:-1]))
        spikes = self.rows >= np.maximum(10 * beside, 0.01 * self.rows.sum())
        enough = (~spikes).sum() > 1 and self.rows[~spikes].sum() >= 10
        return self.only(~spikes) if enough and spikes.any() else self

    def resolves(self, bins: float) -> bool:
        """Whether the core spans at least so many of its widest bin."""
        low, high, _ = self.core
        widths = (self.high - self.low)[self.overlaps(low, high)]
        return bool(widths.max(initial=0) <= (high - low) / bins)

    @cached_property
    def _ranks(self) -> tuple[np.ndarray, np.ndarray]:
        """The weight before each bin's first and last row, and those rows' values."""
        before = np.cumsum(self.weight) - self.weight
        ranks = np.column_stack([before, before + self.weight * (1 - 1 / self.rows)])
        return ranks.ravel(), np.column_stack([self.low, self.high]).ravel()
