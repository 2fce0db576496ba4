"""The kernel density f(g) = Σ wᵢ K((g − xᵢ)/h) / (h Σ wᵢ): Silverman (1986), chapter 2."""

import numpy as np

from emberfit.kernels.axis import Axis
from emberfit.kernels.bandwidth import sheather_jones
from emberfit.kernels.grids import Grids, default_span, enough_points
from emberfit.kernels.moments import BinMoments, Neighbourhood, Smoother, Statistic
from emberfit.kernels.ragged import Ragged, by_curve
from emberfit.kernels.shapes import KERNELS
from emberfit.kernels.sketch import Sketch

_MOST_MODES = 50
_KERNEL = KERNELS["epanechnikov"]
"""For values that are already in memory."""


def density(smoother: Smoother, bins: BinMoments, t: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """Per unit along the axis, and 0 past its bounds."""
    (sums,) = smoother.apply(_WEIGHT, bins, t, curve)
    if np.isfinite(limits := smoother.axis.limits).any():
        sums *= (t >= limits[0][curve]) & (t <= limits[1][curve])
    return sums / bins.layout.sum(bins.sums["w"][0])[curve] / smoother.bandwidth[curve]


def _weight(near: Neighbourhood) -> tuple[np.ndarray, np.ndarray]:
    weight = near.total(near.kernel)
    return np.maximum(weight, 0)[None], weight > 1e-4 * near.sums["w"][0].sum(axis=0)


_WEIGHT = Statistic(_weight, (0.0,), lambda degree: {"w": degree})


def modes(grids: Grids, y: np.ndarray, smoother: Smoother, size: np.ndarray) -> list[list[float]]:
    """Each curve's peaks that stand out from the noise of so many rows, highest first."""
    noise = smoother.kernel.roughness / size
    found = [(np.empty(0, int), np.empty(0, int))]
    for curves, at, is_own in grids.layout.padded():
        if smoother.axis.period:  # cut the circle where it is lowest
            turned = np.arange(at.shape[1]) + y[at].argmin(axis=1, keepdims=True)
            at = at[:, :1] + turned % grids.layout.sizes[curves, None]
        heights = y[at] * is_own * smoother.bandwidth[curves, None]
        for row, peak in _peaks(heights, noise[curves, None]):
            found.append((curves[row], at[row, peak]))
    curve, peaks = map(np.concatenate, zip(*found, strict=True))
    layout, order = by_curve(curve, np.arange(len(curve)), len(size))
    return layout.split(grids.x[peaks[order]].tolist())


def _peaks(y: np.ndarray, noise: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Round by round, the rows that have another peak, and its place."""
    padded, place = np.pad(y, [(0, 0), (1, 1)]), np.arange(y.shape[1])
    is_peak = (y > padded[:, :-2]) & (y >= padded[:, 2:]) & (y > 0.02 * y.max(1, keepdims=True))
    found: list[tuple[np.ndarray, np.ndarray]] = []
    row, valley = np.arange(len(y)), np.zeros_like(y)
    while is_peak.any() and len(found) < _MOST_MODES:
        peak, has_one = np.argmax(y * is_peak, axis=1)[:, None], is_peak.any(axis=1)
        found.append((row[has_one], peak[has_one, 0]))
        # The way to any higher peak leads through a valley: keep the shallowest.
        right = np.minimum.accumulate(np.where(place >= peak, y, np.inf), axis=1)
        left = np.minimum.accumulate(np.where(place <= peak, y, np.inf)[:, ::-1], axis=1)[:, ::-1]
        valley = np.maximum(valley, np.minimum(left, right))
        is_peak &= y - valley > np.maximum(4 * np.sqrt((y + valley) * noise), 0.1 * y)
        more = is_peak.any(axis=1)
        row, y, valley, is_peak, noise = (each[more] for each in (row, y, valley, is_peak, noise))
    return found


def default_grid(values: np.ndarray, finest: int = 512) -> tuple[np.ndarray, float] | None:
    """The grid and bandwidth for values in memory; None unless two finite ones differ."""
    if len(np.unique(values[np.isfinite(values)])) < 2:
        return None
    sketch = Sketch.of_values(values)
    smoother = _plain(bandwidth := float(sheather_jones(sketch)[0] * _KERNEL.per_gaussian))
    span = default_span(sketch, smoother, finest)
    return Grids.even(smoother.axis, span, enough_points(span, smoother, finest)).x, bandwidth


def sample_density(values: np.ndarray, grid: np.ndarray, bandwidth: float) -> np.ndarray:
    """The Epanechnikov density of the finite values, of which there must be one, on a grid."""
    curve = Ragged.of_sizes([len(grid)]).curve
    return density(_plain(bandwidth), Sketch.of_values(values).as_moments(), grid, curve)


def _plain(bandwidth: float) -> Smoother:
    return Smoother(_KERNEL, np.array([bandwidth]), Axis(np.array([False])))
