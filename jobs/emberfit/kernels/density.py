"""The kernel density f(g) = Σ wᵢ K((g − xᵢ)/h) / (h Σ wᵢ): Silverman (1986), chapter 2."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from emberfit.errors import SpecError
from emberfit.kernels.bandwidth import by_rule
from emberfit.kernels.grids import density_span, enough_points
from emberfit.kernels.moments import BinMoments, neighbourhoods
from emberfit.kernels.shapes import KERNELS, Kernel
from emberfit.kernels.sketch import Sketch

_MAX_REFLECTIONS = 32
_KERNEL = KERNELS["epanechnikov"]
"""For values that are already in memory."""


def density(
    bins: BinMoments, grid: np.ndarray, kernel: Kernel, bandwidth: float, total: float
) -> np.ndarray:
    """On a sorted grid. `total` is the weight of all rows, those out of reach too."""
    sums = [near.total(near.kernel) for near in neighbourhoods(bins, grid, kernel, bandwidth)]
    return np.maximum(np.concatenate(sums), 0) / total / bandwidth


@dataclass(frozen=True)
class Mirror:
    """Keeps mass within bounds by reflecting it back, again and again if there are two."""

    grid: np.ndarray
    images: np.ndarray
    owners: np.ndarray
    """The grid point that each image's density belongs to."""

    @classmethod
    def of(cls, grid: np.ndarray, bounds: tuple[float, float], reach: float) -> Self:
        lower, upper = bounds
        owners = np.flatnonzero((grid >= lower) & (grid <= upper))
        inside = grid[owners]
        images = [inside, *(bound + (bound - inside) for bound in bounds if math.isfinite(bound))]
        if math.isfinite(width := upper - lower):
            if reach > _MAX_REFLECTIONS * width:
                raise SpecError("bandwidth: it is far wider than the bounds. Choose a smaller one.")
            for turn in range(1, math.ceil(reach / width / 2) + 1):
                shift = 2 * width * turn
                images += [inside - shift, inside + shift, images[1] - shift, images[2] + shift]
        every, owners = np.concatenate(images), np.tile(owners, len(images))
        useful = (every >= lower - 2 * reach) & (every <= upper + 2 * reach)
        return cls(grid, every[useful], owners[useful])

    @cached_property
    def points(self) -> np.ndarray:
        """Where the density without bounds is needed."""
        return np.union1d(self.grid, self.images)

    def fold(self, unbounded: np.ndarray) -> np.ndarray:
        """The bounded density on the grid."""
        at_images = unbounded[np.searchsorted(self.points, self.images)]
        return np.bincount(self.owners, at_images, len(self.grid)).astype(float)


def modes(x: np.ndarray, y: np.ndarray, kernel: Kernel, resolution: float) -> list[float]:
    """Peaks that stand out from noise, highest first. `resolution` is rows × bandwidth."""
    padded = np.concatenate([[0], y, [0]])
    peaks = np.flatnonzero((y > padded[:-2]) & (y >= padded[2:]) & (y > 0.02 * y.max()))
    found: list[int] = []
    for peak in peaks[np.argsort(-y[peaks], kind="stable")][:50]:
        # The way to any higher peak leads through a valley: this is the shallowest.
        valley = max((y[min(peak, other) : max(peak, other)].min() for other in found), default=0)
        noise = math.sqrt((y[peak] + valley) * kernel.roughness / resolution)
        if not found or y[peak] - valley > max(4 * noise, 0.1 * y[peak]):
            found.append(peak)
    return x[found].tolist()


def default_grid(values: np.ndarray, finest: int = 512) -> tuple[np.ndarray, float] | None:
    """The grid and bandwidth for values in memory; None unless two finite ones differ."""
    sketch = Sketch.of_values(values)
    if len(sketch.x) < 2:
        return None
    bandwidth = by_rule("sheather-jones", sketch, _KERNEL)
    span = density_span(sketch, _KERNEL, bandwidth, finest)
    return np.linspace(*span, enough_points(span, _KERNEL, bandwidth, finest)), bandwidth


def sample_density(values: np.ndarray, grid: np.ndarray, bandwidth: float) -> np.ndarray:
    """The Epanechnikov density of the finite values, of which there must be one, on a grid."""
    sketch = Sketch.of_values(values)
    return density(sketch.as_moments(), grid, _KERNEL, bandwidth, sketch.total)
