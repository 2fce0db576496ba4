"""The pass that makes kernel sums exact: it cuts x wherever a kernel's formula changes.

All rows of a stretch between cuts reach the same grid points, from the same side. Stretches are cut
into bins at multiples of a small unit, which keeps the powers small and so keeps the digits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from emberfit.kernels.moments import BinMoments
from emberfit.kernels.observations import CurveStatistics
from emberfit.kernels.reduce import Binning, sum_moments
from emberfit.kernels.shapes import KERNELS, Kernel
from emberfit.kernels.table import InputTable
from emberfit.spec.kernels import SmoothSpec


@dataclass(frozen=True)
class Request:
    """Sums that are wanted for one curve, on a sorted grid."""

    curve: CurveStatistics
    grid: np.ndarray
    bandwidth: float
    y_origin: float = 0.0
    """A typical y, to take from each before summing."""

    @property
    def unit(self) -> float:
        """A power of two, so that x / unit and its distance from a whole number are exact."""
        low, high = self.curve.ranges["x"]
        # A fit far from its rows magnifies any error in their weights.
        widest = self.bandwidth / (16 if "y" in self.curve.ranges else 8)
        return 2.0 ** math.floor(math.log2(min(widest, (high - low) / 256 or math.inf)))


def exact_moments(table: InputTable, requests: Sequence[Request]) -> list[BinMoments]:
    """One pass, whose result does not grow with the rows."""
    if not requests:
        return []
    degree = (kernel := KERNELS[table.spec.kernel]).degree
    degrees = {"w": max(degree, 1), "ww": 0}
    if isinstance(table.spec, SmoothSpec):
        # K² needs more powers to be exact, but they would move a band by under a thousandth.
        degrees = {"w": degree + 4, "ww": degree + 4, "wy": degree + 2, "wyy": degree}
    curves, y_origins = [r.curve for r in requests], np.array([r.y_origin for r in requests])
    found = sum_moments(table, curves, y_origins, partial(_binning, requests, kernel), degrees)
    return [
        BinMoments(**bins, origin=np.rint(bins["low"] / unit) * unit, unit=unit)
        for unit, bins in zip((request.unit for request in requests), found, strict=True)
    ]


@np.errstate(all="ignore")
def _binning(requests: Sequence[Request], kernel: Kernel) -> Binning:
    """All curves' stretches in a row. Even buckets name the few that a value may lie in."""
    owner, left, reached = _stretches(requests, kernel)
    unit, greatest = np.array([(r.unit, r.curve.ranges["x"][1]) for r in requests]).T
    first = np.searchsorted(owner, np.arange(len(requests) + 1))
    ends = np.append(np.where(np.diff(owner), np.inf, left[1:]), np.inf)
    right = np.minimum(np.nextafter(ends, -np.inf), greatest[owner])
    first_unit, last_unit = np.rint([left / unit[owner], right / unit[owner]])
    counts = np.where(reached, np.fmax(last_unit - first_unit, 0) + 1, 0)
    first_bin = np.cumsum(np.append(1.0, counts))
    starts = first_bin[first].astype(int)
    first_bin[:-1][~reached], first_unit[~reached] = 0, np.inf  # which leads to bin 0

    buckets = min(32 * np.diff(first).max(), 2**22 // len(requests), 2**16)
    start = np.minimum(ends[first[:-1]], greatest)
    scale = np.minimum(buckets / np.abs(left[first[1:] - 1] - start), 1e308)

    def bucket_of(x: np.ndarray, curve: Any) -> np.ndarray:
        own = np.clip((x - start[curve]) * scale[curve], 0, buckets - 1)
        return own.astype(np.intp) + curve * buckets

    before = np.append(0, np.bincount(bucket_of(ends, owner)).cumsum())

    def locate(x: np.ndarray, curve: Any) -> tuple[np.ndarray, np.ndarray]:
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


def _stretches(requests: Sequence[Request], kernel: Kernel) -> tuple[np.ndarray, ...]:
    """Each one's curve, its least value, and whether it is in a grid point's reach."""
    grid = np.concatenate([request.grid for request in requests])
    owner = np.repeat(np.arange(len(requests)), [len(request.grid) for request in requests])
    low, high = np.array([request.curve.ranges["x"] for request in requests]).T
    reach = np.array([kernel.reach(request.bandwidth) for request in requests])[owner]
    enters, leaves = _edge(grid, -reach), np.nextafter(_edge(grid, reach), np.inf)
    # Complex numbers sort by curve, then by x.
    cuts = owner + 1j * np.array([enters, leaves, *[grid] * kernel.bent])
    inner = cuts[(cuts.imag > low[owner]) & (cuts.imag <= high[owner])]
    left = np.sort(np.append(np.arange(len(requests)) + 1j * low, inner), kind="stable")
    left = left[np.append(True, left[1:] != left[:-1])]
    reached = np.searchsorted(cuts[0], left, "right") > np.searchsorted(cuts[1], left, "right")
    kept = np.append(True, np.diff(reached) | (np.diff(left.real) > 0) | kernel.compact)
    return left.real[kept].astype(np.intp), left.imag[kept], reached[kept]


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
