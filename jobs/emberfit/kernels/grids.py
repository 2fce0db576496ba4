"""The points at which curves are evaluated."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from emberfit.kernels.axis import Axis
from emberfit.kernels.moments import Smoother
from emberfit.kernels.ragged import Ragged
from emberfit.kernels.sketch import Sketch
from emberfit.spec.kernels import KernelSpec

FINEST = 4096


@dataclass(frozen=True)
class Grids:
    """Each curve's points, sorted, in the data's units."""

    layout: Ragged
    x: np.ndarray

    @classmethod
    def even(cls, axis: Axis, span: np.ndarray, points: np.ndarray) -> Self:
        """Evenly along the axis."""
        layout = Ragged.of_sizes(points)
        low, high = span if axis.period else axis.forward(span)
        steps = np.arange(layout.offsets[-1]) - layout.repeat(layout.first)
        t = steps * layout.repeat((high - low) / (points - 1)) + layout.repeat(low)
        x = axis.back(t, layout.curve)
        x[layout.first], x[layout.last] = span
        return cls(layout, x)

    def take(self, curves: np.ndarray) -> Self:
        layout, at = self.layout.take(curves)
        return type(self)(layout, self.x[at])

    @property
    def ends(self) -> np.ndarray:
        return self.x[[self.layout.first, self.layout.last]]


def most_points(curves: int) -> int:
    """Default grids coarsen when there are thousands of curves."""
    return min(max(1_000_000 // curves, 128), FINEST)


def make_grids(spec: KernelSpec, smoother: Smoother, span: np.ndarray) -> Grids:
    """As the spec asks. `span` stands in for the ends that it leaves unset."""
    grid, axis, count = spec.grid, smoother.axis, len(smoother.bandwidth)
    if grid.at:
        return Grids(Ragged.of_sizes([len(grid.at)] * count), np.tile(np.sort(grid.at), count))
    points = np.full(count, grid.points or enough_points(span, smoother, most_points(count)))
    low = span[0] if grid.lower is None else np.full(count, grid.lower)
    high = span[1] if grid.upper is None else np.full(count, grid.upper)
    width = np.ptp(axis.forward(span), axis=0)  # for when the one end that is set is past the data
    if grid.lower is None:
        low = np.where(low < high, low, axis.back(axis.forward(high) - width))
    else:
        high = np.where(low < high, high, axis.back(axis.forward(low) + width))
    even = Grids.even(axis, np.array([low, high]), points)
    if grid.spacing == "even":
        return even
    layout, draws = even.layout, np.random.default_rng(spec.seed).random(points.max())
    shares = draws[np.arange(len(even.x)) - layout.repeat(layout.first)]
    start, stop = (layout.repeat(end if axis.period else axis.forward(end)) for end in (low, high))
    x = axis.back(start + (stop - start) * shares, layout.curve)
    return Grids(layout, x[layout.order(x)])


def default_span(sketch: Sketch, smoother: Smoother, finest: int | None = None) -> np.ndarray:
    """The bulk of a sketch that lies along the axis, in the data's units.

    For a density, give `finest`: the span is then as much as so many points can resolve, and the
    kernel's tails beyond.
    """
    axis = smoother.axis
    if axis.period:
        return axis.limits
    if not finest:
        return axis.back(sketch.bulk())
    tail = min(smoother.kernel.support, 4) * smoother.bandwidth
    low, high = sketch.bulk(widest=finest * smoother.deviation)
    return np.clip(axis.back(np.array([low - tail, high + tail])), *axis.bounds)


def enough_points(span: np.ndarray, smoother: Smoother, finest: int = FINEST) -> np.ndarray:
    """A power of two, from 256, that puts three points within the kernel's deviation."""
    with np.errstate(over="ignore"):
        needed = 3 * np.ptp(smoother.axis.forward(span), axis=0) / smoother.deviation
    return np.minimum(2 ** np.ceil(np.log2(np.clip(needed, 256, 2**16))), finest).astype(int)
