"""A regression's bandwidth, by cross-validation on rows binned to an even lattice.

On a lattice every kernel sum is a convolution, so a candidate costs a few FFTs and no pass.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from emberfit.execution.local import in_threads
from emberfit.kernels.moments import Smoother
from emberfit.kernels.ragged import IN_CACHE, batches
from emberfit.kernels.shapes import Kernel
from emberfit.kernels.sketch import Sketch

_COARSE = 1.4
"""The ratio of the first candidates. Those near the best of them are seven times as close."""


@dataclass(frozen=True)
class Lattice:
    """The bulk of some curves (axis 0) in bins of equal width (axis 1). Distances count bins."""

    step: np.ndarray
    is_cyclic: bool
    rows: np.ndarray
    weight: np.ndarray
    y: np.ndarray
    """The bins' means, less the sketch's median."""
    squares: np.ndarray
    """Σ w (y − the bin's mean)²."""

    @classmethod
    def of(cls, sketch: Sketch, size: int, period: float | None) -> Self:
        low, high = np.outer([0, period], np.ones(len(sketch))) if period else sketch.bulk()
        bulk = sketch.only(sketch.overlaps(low, high))
        bulk = bulk.only(~_is_wild(bulk))
        step, curve = (high - low) / (size if period else size - 1), bulk.layout.curve
        at = np.rint((np.clip(bulk.x, low[curve], high[curve]) - low[curve]) / step[curve])
        at = at.astype(int) % size + curve * size

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(at, values, len(sketch) * size).reshape(-1, size)

        rows, weight, y = total(bulk.rows), total(bulk.weight), bulk.y - bulk.y_median[curve]
        means = total(bulk.weight * y) / np.where(rows, weight, 1)
        squares = total(bulk.scatter + bulk.weight * (y - means.take(at)) ** 2)
        return cls(step, bool(period), rows, weight, means, squares)

    @property
    def size(self) -> int:
        return self.rows.shape[1]

    @np.errstate(all="ignore")
    def fit(
        self, kernel: Kernel, bandwidth: np.ndarray, degree: int, block: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each bin's fit, and one row's share in it. A `block` leaves out the bins that near."""
        # Curves mostly try the same candidate, and so share its filters.
        alike, own = np.unique(
            bandwidth + 1j * np.where(block, block.round(), -1), return_inverse=True
        )
        lags = np.fft.fftfreq(self._length, 1 / self._length)
        u = lags / alike.real[:, None]
        taps = kernel(u) * (np.abs(lags) > alike.imag[:, None])
        filters = np.fft.rfft([taps * u**power for power in range(2 * degree + 1)])[:, own]
        weights, totals = self._spectra
        s = np.fft.irfft(filters * weights)[..., : self.size]
        t = np.fft.irfft(filters[: degree + 1] * totals)[..., : self.size]
        rounding, peak = 1e-9 * s[0].max(axis=1, keepdims=True), taps[own, :1]  # of the FFT
        value, leverage = t[0] / s[0], peak / s[0]
        if degree:
            centre = s[1] / s[0]
            spread = s[2] - centre * s[1]
            sloped = spread > rounding * np.minimum(1, u.max(axis=1)[own, None] ** 2)
            value -= np.where(sloped, centre * (t[1] - centre * t[0]) / spread, 0)
            leverage += np.where(sloped, peak * centre**2 / spread, 0)
        return np.where(s[0] > rounding, value, np.nan), leverage * self.weight / self.rows

    def errors(self, value: np.ndarray, leverage: np.ndarray) -> np.ndarray:
        """Each bin's squared error when each row is left out in turn; NaN if none is left."""
        kept = np.where(leverage < 1 - 1e-6, 1 - leverage, np.nan)
        return (self.squares + self.weight * (self.y - value) ** 2) / kept**2

    @property
    def _length(self) -> int:
        return self.size if self.is_cyclic else 2 * self.size

    @cached_property
    def _spectra(self) -> np.ndarray:
        return np.fft.rfft([self.weight, self.weight * self.y], self._length)


def default_block(sketch: Sketch) -> np.ndarray:
    """How far to leave out on each side in a series of n times: n^(1/3) of its steps in all."""
    low, high = sketch.bulk()
    distinct = np.where(sketch.low == sketch.high, 1, sketch.rows)
    times = sketch.layout.sum(distinct * sketch.overlaps(low, high))
    return 0.5 * times ** (1 / 3) * (high - low) / np.maximum(times - 1, 1)


def cross_validated(
    sketch: Sketch,
    kernel: Kernel,
    degree: int,
    block: np.ndarray,
    period: float | None = None,
    threads: int = 1,
) -> np.ndarray:
    """The bandwidths with the least squared error on rows left out, alone or in blocks."""
    rounding = sketch.step

    def search(lattice: Lattice, curves: np.ndarray) -> np.ndarray:
        near, gap = block[curves] / lattice.step, rounding[curves] / lattice.step
        widest = lattice.size * kernel.per_gaussian / (6 if period else 1)
        # Narrower than this, the fit would see only the lattice, or fall between rounded values.
        narrowest = np.clip(np.maximum(gap, near) / 2, 1, None) * kernel.per_gaussian

        def best_of(first: np.ndarray, ratios: np.ndarray, errors: np.ndarray) -> list[np.ndarray]:
            """A row with no neighbours keeps its error at the wider candidate before."""
            candidates = np.clip(np.outer(ratios, first), narrowest, widest)
            best, least = [candidates[0], errors], np.full(len(curves), np.inf)
            is_open = np.ones(len(curves), bool)
            for bandwidth in candidates:
                found = lattice.errors(*lattice.fit(kernel, bandwidth, degree, near))
                alone = np.isnan(found)
                is_open &= (lattice.weight * alone).sum(1) <= 0.05 * lattice.weight.sum(1)
                errors = np.where(alone, errors, found)
                wins = is_open & (errors.sum(1) < least * (1 - 1e-9))
                least = np.where(wins, errors.sum(1), least)
                best = [
                    np.where(wins, bandwidth, best[0]),
                    np.where(wins[:, None], errors, best[1]),
                ]
                if not (is_open & (bandwidth > narrowest)).any():
                    break
            return best

        steps = np.arange(np.log(lattice.size) / np.log(_COARSE) + 1)
        coarse, errors = best_of(np.full(len(curves), widest), _COARSE**-steps, 0 * lattice.y)
        return best_of(coarse, _COARSE ** np.linspace(1, -1, 15), errors)[0] * lattice.step

    return _on_lattices(search, sketch, period, threads)


def dependence(sketch: Sketch, smoother: Smoother, block: np.ndarray) -> np.ndarray:
    """How much correlated residuals inflate a local mean's variance (Newey and West, 1987)."""

    def inflation(lattice: Lattice, curves: np.ndarray) -> np.ndarray:
        bandwidth, near = smoother.bandwidth[curves] / lattice.step, block[curves] / lattice.step
        residuals = np.nan_to_num(lattice.y - lattice.fit(smoother.kernel, bandwidth, 1, near)[0])
        variances = lattice.squares + lattice.weight * residuals**2
        independent = (variances * lattice.weight / np.maximum(lattice.rows, 1)).sum(axis=1)
        width = np.minimum(np.rint(2 * near) + 1, lattice.size).astype(int)
        sums = np.cumsum(np.pad(lattice.weight * residuals, [(0, 0), (1, lattice.size)]), axis=1)
        earlier = np.maximum(np.arange(sums.shape[1]) - width[:, None], 0)
        in_blocks = ((sums - np.take_along_axis(sums, earlier, 1)) ** 2).sum(axis=1) / width
        return np.maximum(1, in_blocks / np.where(independent > 0, independent, np.inf))

    return _on_lattices(inflation, sketch, smoother.axis.period, smoother.threads)


def _on_lattices(
    work: Callable[[Lattice, np.ndarray], np.ndarray],
    sketch: Sketch,
    period: float | None,
    threads: int,
) -> np.ndarray:
    """A value for each curve, from batches of curves whose lattices are of one size."""
    found = np.empty(len(sketch))

    def fill(batch: tuple[np.ndarray, int]) -> None:
        curves, size = batch
        found[curves] = work(Lattice.of(sketch.take(curves), size, period), curves)

    sizes = 2 ** np.clip(np.ceil(np.log2(2 * sketch.count)), 8, 12).astype(int)
    in_threads(fill, list(batches(sizes, IN_CACHE)), threads)
    return found


def _is_wild(sketch: Sketch) -> np.ndarray:
    """Bins with a far outlier in y. Its square would call for smearing it over the whole curve."""
    layout = sketch.layout
    first, last = layout.repeat(layout.first)[:, None], layout.repeat(layout.last)[:, None]
    at = np.arange(len(sketch.y))[:, None] + np.arange(-3, 4)
    reflected = np.clip(2 * np.clip(at, first, last) - at, first, last)
    jumps = np.abs(sketch.y - np.sort(sketch.y[reflected])[:, 3]) * np.sqrt(sketch.rows)
    usual = jumps[layout.order(jumps)[layout.first + (0.95 * (layout.sizes - 1)).astype(int)]]
    return jumps > layout.repeat(
        np.where(usual > 0, 10 * np.maximum(usual, sketch.y_spread), np.inf)
    )
