"""The points at which a curve is evaluated."""

import math

import numpy as np

from emberfit.kernels.shapes import KERNELS, Kernel
from emberfit.kernels.sketch import Sketch
from emberfit.spec.kernels import KernelSpec

FINEST = 4096


def most_points(curves: int) -> int:
    """Default grids coarsen when there are thousands of curves."""
    return min(max(1_000_000 // curves, 128), FINEST)


def make_grid(spec: KernelSpec, span: tuple[float, float], h: float, curves: int) -> np.ndarray:
    """Sorted points as the spec asks. `span` stands in for the ends that it leaves unset."""
    if (grid := spec.grid).at:
        return np.sort(grid.at)
    low = span[0] if grid.lower is None else grid.lower
    high = span[1] if grid.upper is None else grid.upper
    if low >= high:  # the one end that is set lies past all of the data
        width = span[1] - span[0]
        low, high = (high - width, high) if grid.lower is None else (low, low + width)
    points = grid.points or enough_points(span, KERNELS[spec.kernel], h, most_points(curves))
    if grid.spacing == "random":
        return np.sort(low + (high - low) * np.random.default_rng(spec.seed).random(points))
    return np.linspace(low, high, points)


def density_span(
    sketch: Sketch,
    kernel: Kernel,
    bandwidth: float,
    finest: int = FINEST,
    bounds: tuple[float, float] = (-math.inf, math.inf),
) -> tuple[float, float]:
    """As much of the data as `finest` points can resolve, and the kernel's tails beyond."""
    low, high = sketch.bulk(widest=finest * bandwidth / kernel.per_gaussian)
    tail = min(kernel.support, 4) * bandwidth
    return max(low - tail, bounds[0]), min(high + tail, bounds[1])


def enough_points(
    span: tuple[float, float], kernel: Kernel, bandwidth: float, finest: int = FINEST
) -> int:
    """A power of two, from 256, that puts three points within the kernel's deviation."""
    needed = 3 * (span[1] - span[0]) * kernel.per_gaussian / bandwidth
    return min(2 ** math.ceil(math.log2(min(max(needed, 256), finest))), finest)
