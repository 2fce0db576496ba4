"""Moments (power sums) of narrow bins of rows, and the kernel sums that follow from them.

For rows at u = s + t in one bin, Σ w f(u) = Σₖ f⁽ᵏ⁾(s)/k! · Σ w tᵏ. A compact kernel is a
polynomial over its whole reach, so all the bins in a point's reach can first be added up as one.
That is quick, but loses digits where the rows in reach huddle together or sit at its edge. Those
points, and all of a Gaussian's, are summed bin by bin.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emberfit.execution.local import in_threads
from emberfit.kernels.axis import Axis
from emberfit.kernels.ragged import IN_CACHE, Ragged, batches, by_curve, slices
from emberfit.kernels.shapes import Kernel, Series, times

Powers = dict[str, np.ndarray]
"""`powers["wy"][k]` is Σ w·y·tᵏ; likewise w, wyy and ww, which is absent if it equals w."""


@dataclass(frozen=True)
class BinMoments:
    """Each curve's bins, in the order of x. No bin straddles the edge of a point's reach."""

    layout: Ragged
    middle: np.ndarray
    origin: np.ndarray
    sums: Powers
    """With t = (x − origin) / bandwidth."""
    y_origin: np.ndarray
    y_unit: np.ndarray
    """For each curve: the sums are of y / y_unit − y_origin."""


@dataclass(frozen=True)
class Neighbourhood:
    """Some points (the last axis) against the bins in their reach (the one before)."""

    u: np.ndarray
    kernel: Series
    sums: Powers

    def total(self, series: Series, name: str = "w") -> np.ndarray:
        """Σ name · f(u) over the rows in each point's reach, given the series of f."""
        powers = self.sums.get(name, self.sums["w"])
        total = series[0] * powers[0]
        for coefficient, power in zip(series[1:], powers[1:], strict=False):
            total += coefficient * power
        return total.sum(axis=0)

    def times(self, first: Series, second: Series) -> Series:
        """Without the terms for which there are no sums."""
        return times(first, second, max(map(len, self.sums.values())))


@dataclass(frozen=True)
class Statistic:
    """What is computed at each point."""

    compute: Callable[[Neighbourhood], tuple[np.ndarray, np.ndarray]]
    """Its values, and whether they can bear an error of 1e-14 of the weight in reach."""
    empty: tuple[float, ...]
    """Its values where no row is in reach."""
    degrees: Callable[[int], dict[str, int]]
    """From a kernel's degree to the top power of each sum that it needs."""


@dataclass(frozen=True)
class Smoother:
    kernel: Kernel
    bandwidth: np.ndarray
    """For each curve."""
    axis: Axis
    threads: int = 1

    def take(self, curves: np.ndarray) -> Self:
        return replace(self, bandwidth=self.bandwidth[curves], axis=self.axis.take(curves))

    @property
    def reach(self) -> np.ndarray:
        return self.kernel.reach(self.bandwidth)

    @property
    def deviation(self) -> np.ndarray:
        """That of the Gaussian which smooths as much."""
        return self.bandwidth / self.kernel.per_gaussian

    def apply(
        self, statistic: Statistic, bins: BinMoments, t: np.ndarray, curve: np.ndarray
    ) -> np.ndarray:
        """A row for each of the statistic's values, at points along the axis."""
        bins, reach = self._with_images(bins), self.reach
        found = np.empty((len(statistic.empty), len(t)))

        @np.errstate(all="ignore")
        def fill(part: slice) -> None:
            x, own, values = t[part], curve[part], found[:, part]
            start = bins.layout.search(bins.middle, -reach[own], own, "left", x)
            stop = bins.layout.search(bins.middle, reach[own], own, "right", x)
            points = _Points(x, own, self.bandwidth[own], start, stop)
            values[:] = np.array(statistic.empty)[:, None]
            todo = np.flatnonzero(stop > start)
            if self.kernel.compact and len(todo):
                degrees = statistic.degrees(self.kernel.degree)
                near = _as_one(bins, points.take(todo), self.kernel, degrees)
                values[:, todo], is_sound = statistic.compute(near)
                todo = todo[~is_sound]
            for batch, width in batches((stop - start)[todo], IN_CACHE // 2):
                near = _one_by_one(bins, points.take(todo[batch]), self.kernel, width)
                values[:, todo[batch]] = statistic.compute(near)[0]

        in_threads(fill, slices(len(t)), self.threads)
        return found

    def _with_images(self, bins: BinMoments) -> BinMoments:
        if not (images := self.axis.images(self.reach)):
            return bins
        curve, (lower, upper) = bins.layout.curve, self.axis.limits
        lower, upper = (lower - 2 * self.reach)[curve], (upper + 2 * self.reach)[curve]
        copies = [(np.arange(len(curve)), np.ones(len(curve)), np.zeros(len(curve)))]
        for sign, shift in images:
            middle = sign * bins.middle + shift[curve]
            at = np.flatnonzero((middle > lower) & (middle < upper))
            copies.append((at, np.full(len(at), sign), shift[curve[at]]))
        at, signs, shifts = map(np.concatenate, zip(*copies, strict=True))
        layout, order = by_curve(curve[at], signs * bins.middle[at] + shifts, len(bins.layout))
        at, signs, shifts = at[order], signs[order], shifts[order]
        sums = {n: p[:, at] * signs ** np.arange(len(p))[:, None] for n, p in bins.sums.items()}
        middle, origin = (signs * x[at] + shifts for x in (bins.middle, bins.origin))
        return replace(bins, layout=layout, middle=middle, origin=origin, sums=sums)


@dataclass(frozen=True)
class _Points:
    x: np.ndarray
    curve: np.ndarray
    bandwidth: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    """The range of bins in reach."""

    def take(self, at: np.ndarray) -> Self:
        return type(self)(*(values[at] for values in vars(self).values()))


def _one_by_one(bins: BinMoments, points: _Points, kernel: Kernel, width: int) -> Neighbourhood:
    at = points.start + np.arange(width)[:, None]
    is_reached, at = at < points.stop, np.minimum(at, points.stop - 1)
    u = (bins.origin.take(at) - points.x) / points.bandwidth
    side = np.copysign(1, bins.middle.take(at) - points.x) if kernel.bent else u
    sums = {name: powers.take(at, axis=1) * is_reached for name, powers in bins.sums.items()}
    return Neighbourhood(u, kernel.series(u, side, len(sums["w"])), sums)


def _as_one(
    bins: BinMoments, points: _Points, kernel: Kernel, degrees: dict[str, int]
) -> Neighbourhood:
    """One bin for each point, or one on each side of it if the kernel is bent.

    Points within two bandwidths form a tile, which moves its bins' moments to one origin.
    """
    x, h = points.x, points.bandwidth
    gaps = np.diff(x)
    is_apart = (np.diff(np.floor(x / (2 * h))) != 0) | (np.diff(points.curve) != 0) | (gaps < 0)
    tiles = Ragged(np.flatnonzero(np.concatenate([[True], is_apart, [True]])))
    origin = x[tiles.first] + (x[tiles.last] - x[tiles.first]) / 2
    copies, at = Ragged.spanning(points.start[tiles.first], points.stop[tiles.last])
    offset = (bins.origin[at] - copies.repeat(origin)) / copies.repeat(h[tiles.first])

    centre = [bins.layout.search(bins.middle, x, points.curve)] if kernel.bent else []
    edges = np.array([points.start, *centre, points.stop])
    edges += tiles.repeat(copies.first - points.start[tiles.first])
    cuts, is_filled = edges.T.ravel(), np.diff(edges, axis=0) > 0
    if "ww" not in bins.sums:
        degrees = degrees | {"w": max(degrees.values())}
    sums = {}
    for name in degrees.keys() & bins.sums.keys():
        moved = _moved(bins.sums[name][: degrees[name] + 1, at], offset, degrees[name])
        totals = (np.add.reduceat(power, cuts).reshape(len(x), -1).T[:-1] for power in moved)
        sums[name] = np.array(list(totals))
        if kernel.bent:
            sums[name] *= is_filled
    u = ((tiles.repeat(origin) - x) / h)[None]
    return Neighbourhood(u, kernel.series(u, np.array([[-1], [1]]), kernel.degree + 1), sums)


def _moved(powers: np.ndarray, offset: np.ndarray, degree: int) -> np.ndarray:
    """From sums of tᵏ to sums of (t + offset)ᵏ, and a bin of zeros for `reduceat` to end on."""
    padded = np.zeros((degree + 1, len(offset) + 1))
    moved = padded[:, :-1]
    moved[: len(powers)] = powers
    for k in range(1, degree + 1):
        if len(powers) == 1:
            np.multiply(moved[k - 1], offset, out=moved[k])
        else:  # Pascal's triangle, a diagonal at a time
            moved[k:] += offset * moved[k - 1 : -1]
    return padded
