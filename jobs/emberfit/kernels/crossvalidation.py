"""A regression's bandwidth, by cross-validation on rows binned to an even lattice.

On a lattice every kernel sum is a convolution, so a candidate costs a few FFTs and no pass.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from emberfit.kernels.shapes import Kernel
from emberfit.kernels.sketch import Sketch


@dataclass(frozen=True)
class Lattice:
    """The bulk of a sketch, in bins of equal width."""

    step: float
    rows: np.ndarray
    weight: np.ndarray
    y: np.ndarray
    """The bins' means, less the sketch's median."""
    squares: np.ndarray
    """Σ w (y − the bin's mean)²."""

    @classmethod
    def of(cls, sketch: Sketch) -> Self:
        low, high = sketch.bulk()
        bulk = sketch.only(sketch.overlaps(low, high))
        bulk = bulk.only(~_is_wild(bulk))
        size = 2 ** int(np.clip(math.ceil(math.log2(2 * bulk.rows.sum())), 8, 12))
        step = (high - low) / (size - 1)
        at = np.rint((np.clip(bulk.x, low, high) - low) / step).astype(int)
        rows, weight = np.bincount(at, bulk.rows, size), np.bincount(at, bulk.weight, size)
        y = bulk.y - bulk.y_median
        means = np.bincount(at, bulk.weight * y, size) / np.where(rows, weight, 1)
        squares = np.bincount(at, bulk.scatter + bulk.weight * (y - means[at]) ** 2, size)
        return cls(step, rows, weight, means, squares)

    def fit(self, kernel: Kernel, bandwidth: float, degree: int, block: float) -> np.ndarray:
        """Each bin's fit, and one row's share in it. A `block` leaves out the bins that near."""
        size = len(self.rows)
        lags = np.fft.fftfreq(2 * size, 1 / (2 * size))
        u = lags * (self.step / bandwidth)
        taps = kernel(u) * (np.abs(lags) > round(block / self.step) if block else 1)
        filters = np.fft.rfft([taps * u**power for power in range(2 * degree + 1)])
        weights, totals = self._spectra
        s = np.fft.irfft(filters * weights)[:, :size]
        t = np.fft.irfft(filters[: degree + 1] * totals)[:, :size]
        reached = s[0] > 1e-9 * s[0].max()  # below that is the FFT's rounding
        with np.errstate(all="ignore"):
            value, leverage = t[0] / s[0], taps[0] / s[0]
            if degree:
                centre = s[1] / s[0]
                spread = s[2] - centre * s[1]
                sloped = spread > 1e-9 * s[0].max() * min(1, u.max() ** 2)
                value -= np.where(sloped, centre * (t[1] - centre * t[0]) / spread, 0)
                leverage += np.where(sloped, taps[0] * centre**2 / spread, 0)
            return np.array([np.where(reached, value, np.nan), leverage * self.weight / self.rows])

    def errors(self, value: np.ndarray, leverage: np.ndarray) -> np.ndarray:
        """Each bin's squared error when each row is left out in turn; NaN if none is left."""
        kept = np.where(leverage < 1 - 1e-6, 1 - leverage, np.nan)
        return (self.squares + self.weight * (self.y - value) ** 2) / kept**2

    @cached_property
    def _spectra(self) -> np.ndarray:
        return np.fft.rfft([self.weight, self.weight * self.y], 2 * len(self.rows))


def default_block(sketch: Sketch) -> float:
    """How far to leave out on each side in a series of n times: n^(1/3) of its steps in all."""
    low, high = sketch.bulk()
    times = np.where(sketch.low == sketch.high, 1, sketch.rows)[sketch.overlaps(low, high)].sum()
    return float(0.5 * times ** (1 / 3) * (high - low) / max(times - 1, 1))


def cross_validated(sketch: Sketch, kernel: Kernel, degree: int, block: float = 0) -> float:
    """The bandwidth with the least squared error on rows left out, alone or in blocks."""
    lattice = Lattice.of(sketch)
    occupied = lattice.rows > 0
    widest = lattice.step * len(lattice.rows) * kernel.per_gaussian
    # Narrower than this, the fit would see only the lattice, or fall between rounded values.
    narrowest = max(lattice.step, sketch.step / 2, block / 2) * kernel.per_gaussian

    def best_of(candidates: np.ndarray, errors: np.ndarray) -> tuple[float, np.ndarray]:
        """A row with no neighbours keeps its error at the wider candidate before."""
        best = candidates[0], errors
        for bandwidth in candidates:
            found = lattice.errors(*lattice.fit(kernel, bandwidth, degree, block))[occupied]
            alone = np.isnan(found)
            if lattice.weight[occupied][alone].sum() > 0.05 * lattice.weight.sum():
                break
            errors = np.where(alone, errors, found)
            if bandwidth == candidates[0] or errors.sum() < best[1].sum() * (1 - 1e-9):
                best = bandwidth, errors
        return best

    coarse, errors = best_of(_descending(widest, narrowest, 1.4), np.zeros(occupied.sum()))
    around = _descending(min(coarse * 1.4, widest), max(coarse / 1.4, narrowest), 1.05)
    return float(best_of(around, errors)[0])


def dependence(sketch: Sketch, kernel: Kernel, bandwidth: float, block: float) -> float:
    """How much correlated residuals inflate a local mean's variance (Newey and West, 1987)."""
    lattice = Lattice.of(sketch)
    value, _ = lattice.fit(kernel, bandwidth, degree=1, block=block)
    residuals = np.nan_to_num(lattice.y - value)
    variances = lattice.squares + lattice.weight * residuals**2
    independent = variances @ (lattice.weight / np.maximum(lattice.rows, 1))
    width = min(round(2 * block / lattice.step) + 1, len(residuals))
    in_blocks = np.convolve(lattice.weight * residuals, np.ones(width))
    return max(1.0, float(in_blocks @ in_blocks / width / independent)) if independent else 1.0


def _is_wild(sketch: Sketch) -> np.ndarray:
    """Bins with a far outlier in y. Its square would call for smearing it over the whole curve."""
    neighbours = sliding_window_view(np.pad(sketch.y, 3, "reflect"), 7)
    jumps = np.abs(sketch.y - np.median(neighbours, axis=1)) * np.sqrt(sketch.rows)
    usual = np.quantile(jumps, 0.95, method="lower")
    return (jumps > 10 * max(usual, sketch.y_spread)) & (usual > 0)


def _descending(widest: float, narrowest: float, ratio: float) -> np.ndarray:
    count = max(1, math.ceil(math.log(widest / narrowest, ratio) - 1e-6) + 1)
    return np.geomspace(widest, narrowest, count)
