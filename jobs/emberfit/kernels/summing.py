"""The pass that makes kernel sums exact: it cuts x wherever a kernel's formula changes.

All rows of a stretch between cuts reach the same grid points, from the same side. Stretches are cut
into bins at multiples of a small unit, which keeps the powers small and so keeps the digits.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from emberfit.kernels.grids import Grids
from emberfit.kernels.moments import BinMoments, Smoother
from emberfit.kernels.observations import CurveStatistics
from emberfit.kernels.ragged import Ragged, by_curve
from emberfit.kernels.reduce import Binning, sum_moments
from emberfit.kernels.sketch import Sketch
from emberfit.kernels.table import InputTable


@dataclass(frozen=True)
class Request:
    """The sums that are wanted of some curves."""

    curves: CurveStatistics
    smoother: Smoother
    grids: Grids
    y_origin: np.ndarray
    """A typical y, to take from each before summing."""
    bins: int
    """The fewest to cut a curve's range into."""
    marks: tuple[float, ...] = ()
    """Values that, like the grid's points, must each end a bin."""

    @cached_property
    def ends(self) -> np.ndarray:
        return self.smoother.axis.forward(self.curves.ranges["x"])

    @cached_property
    def unit(self) -> np.ndarray:
        """A power of two, so that x / unit and its distance from a whole number are exact."""
        low, high = self.ends
        # A fit far from its rows magnifies any error in their weights.
        widest = self.smoother.bandwidth / (16 if "y" in self.curves.ranges else 8)
        widest = np.minimum(widest, np.where(high > low, (high - low) / self.bins, np.inf))
        return np.ldexp(0.5, np.frexp(widest)[1])


@dataclass(frozen=True)
class ExactSums:
    moments: BinMoments
    sketch: Sketch
    """The same bins, along the axis."""
    is_narrow: np.ndarray
    """Whether all of a curve's are. Rows out of the grid's reach share wide ones."""


@np.errstate(all="ignore")  # the powers of rows out of reach may overflow
def exact_sums(table: InputTable, request: Request) -> ExactSums:
    """One pass, whose result does not grow with the rows."""
    smoother, degree = request.smoother, request.smoother.kernel.degree
    degrees = {"w": max(degree, 1), "ww": 0}
    if "y" in request.curves.ranges:
        # K² needs more powers to be exact, but they would move a band by under a thousandth.
        degrees = {"w": degree + 4, "ww": degree + 4, "wy": degree + 2, "wyy": degree}
    bins = sum_moments(table, request.curves, request.y_origin, lambda: _binning(request), degrees)

    layout, unit = bins.layout, bins.layout.repeat(request.unit)
    low, high = (smoother.axis.forward(x, layout.curve) for x in (bins.low, bins.high))
    is_single = low == high  # such a bin becomes its own origin, and so stays exact
    origin = np.where(is_single, low, np.rint(low / unit) * unit)
    scale = np.where(is_single, 0, unit / layout.repeat(smoother.bandwidth))
    sums = {name: _scaled(powers, scale) for name, powers in bins.sums.items()}
    return ExactSums(
        BinMoments(layout, low + (high - low) / 2, origin, sums, bins.y_origin, bins.y_unit),
        replace(bins, low=low, high=high).as_sketch(origin, unit),
        layout.sum(high - low > unit) == 0,
    )


def _scaled(powers: np.ndarray, scale: np.ndarray) -> np.ndarray:
    scaled = np.nan_to_num(powers)
    for k in range(1, len(powers)):
        scaled[k:] *= scale
    return scaled


@np.errstate(all="ignore")
def _binning(request: Request) -> Binning:
    """All curves' stretches in a row. Even buckets name the few that a value may lie in."""
    layout, left, reached = _stretches(request)
    owner, unit, (least, greatest), axis = (
        layout.curve,
        request.unit,
        request.ends,
        request.smoother.axis,
    )
    ends = np.append(left[1:], np.inf)
    ends[layout.last] = np.inf
    right = np.minimum(np.nextafter(ends, -np.inf), greatest[owner])
    first_unit, last_unit = np.rint([left / unit[owner], right / unit[owner]])
    first_bin = np.cumsum(np.append(0.0, np.fmax(reached * (last_unit - first_unit), 0) + 1))
    starts = first_bin[layout.offsets].astype(int)
    first_unit[~reached] = np.inf  # which leads to the stretch's one bin

    buckets = min(32 * layout.sizes.max(), 2**22 // len(layout), 2**16)
    scale = np.minimum((buckets - 1) / (greatest - least), 1e308)

    def bucket_of(x: np.ndarray, curve: Any) -> np.ndarray:
        return ((x - least[curve]) * scale[curve]).astype(np.intp) + curve * buckets

    # A curve's last stretch has no end, and counts as ending in its last bucket.
    last_bucket = (owner + 1) * buckets - 1
    ending = np.where(np.isinf(ends), last_bucket, bucket_of(np.fmin(ends, greatest[owner]), owner))
    before = np.append(0, np.bincount(ending).cumsum())

    def locate(x: np.ndarray, curve: Any) -> tuple[np.ndarray, np.ndarray]:
        if axis.is_log.any():  # clipped, since another machine may round a logarithm otherwise
            x = np.clip(axis.forward(x, curve), least[curve], greatest[curve])
        at = before.take(bucket := bucket_of(x, curve))
        unsure = np.flatnonzero(x >= ends.take(at))
        low, high, value = at[unsure] + 1, before[bucket[unsure] + 1], x[unsure]
        while (low < high).any():
            past = value >= ends.take(middle := (low + high) >> 1, mode="clip")
            low, high = np.where(past, middle + 1, low), np.where(past, high, middle)
        at[unsure] = low
        t = x / unit[curve]
        t -= (whole := np.rint(t))
        whole -= first_unit.take(at)
        return (np.fmax(whole, 0, out=whole) + first_bin.take(at)).astype(np.intp), t

    return starts, locate


def _stretches(request: Request) -> tuple[Ragged, np.ndarray, np.ndarray]:
    """Each curve's, with their least values and whether they are in a grid point's reach."""
    smoother, (low, high), every = request.smoother, request.ends, np.arange(len(request.curves))
    own = request.grids.layout.curve
    t = smoother.axis.forward(request.grids.x, own)
    images = [sign * (t - shift[own]) for sign, shift in smoother.axis.images(smoother.reach)]
    points, curve = np.concatenate([t, *images]), np.tile(own, 1 + len(images))
    reach = smoother.reach[curve]
    is_near = (points >= low[curve] - 2 * reach) & (points <= high[curve] + 2 * reach)
    points, curve, reach = points[is_near], curve[is_near], reach[is_near]

    # Each cut is a curve, a value, and what it adds to the number of points in reach.
    cuts = [(curve, _edge(points, -reach), 1), (curve, _after(_edge(points, reach)), -1)]
    cuts += [(every, low, 0), *[(curve, points, 0)] * smoother.kernel.bent]
    if "y" not in request.curves.ranges:  # for cumulative shares, and masses at either end
        marks = [smoother.axis.forward(np.full(len(every), mark)) for mark in request.marks]
        cuts += [(own, _after(t), 0), (every, high, 0)]
        cuts += [(every, _after(values), 0) for values in (low, *marks)]
    curve, left, change = np.hstack([np.broadcast_arrays(*cut) for cut in cuts])
    curve = curve.astype(np.intp)
    layout, order = by_curve(curve, left := np.maximum(left, low[curve]), len(every))
    left, is_reached = left[order], np.cumsum(change[order]) > 0
    is_kept = np.append(left[1:] != left[:-1], True)
    is_kept[layout.last] = True
    is_kept &= left <= layout.repeat(high)
    return layout.only(is_kept), left[is_kept], is_reached[is_kept]


def _after(values: np.ndarray) -> np.ndarray:
    return np.nextafter(values, np.inf)


def _edge(grid: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """The furthest float from each point whose rounded distance is within the offset.

    That settles ties at a kernel's edge as a direct sum does.
    """
    slack = np.copysign(4, offset) * np.spacing(np.maximum(np.abs(grid), np.abs(offset)))
    inside, outside = grid + offset - slack, grid + offset + slack
    inside = np.where(np.abs(inside - grid) <= np.abs(offset), inside, grid)
    at = np.arange(len(grid))
    while len(at):
        middle = inside[at] + (outside[at] - inside[at]) / 2
        is_open = (middle != inside[at]) & (middle != outside[at]) & np.isfinite(middle)
        at, middle = at[is_open], middle[is_open]
        within = np.abs(middle - grid[at]) <= np.abs(offset[at])
        inside[at[within]], outside[at[~within]] = middle[within], middle[~within]
    return inside
