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
    most_buckets = min(2**22 // len(requests), 2**16)
    tables = [_stretches(request, kernel, most_buckets) for request in requests]
    ends, first_unit, counts, per_bucket, scales = map(np.concatenate, zip(*tables, strict=True))
    start, scale, last, unit, stretches = scales.T.copy()
    first_bucket = np.cumsum(last + 1) - (last + 1)
    before, first_bin = np.cumsum(np.append(0, per_bucket)), np.cumsum(np.append(1.0, counts))
    starts = first_bin[np.cumsum(np.append(0, stretches)).astype(int)].astype(int)
    first_bin[:-1][counts == 0] = 0

    def locate(x: np.ndarray, curve: Any) -> tuple[np.ndarray, np.ndarray]:
        bucket = _bucket(x, start[curve], scale[curve], last[curve])
        bucket += first_bucket[curve].astype(np.intp)
        at = before.take(bucket)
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


def _stretches(request: Request, kernel: Kernel, most_buckets: int) -> tuple[np.ndarray, ...]:
    """Their ends, first units and bins (none out of reach); the ends in each bucket; constants."""
    grid, reach, unit = request.grid, kernel.reach(request.bandwidth), request.unit
    low, high = request.curve.ranges["x"]
    enters, leaves = _edges(grid, reach)
    cuts = np.concatenate([enters, leaves, grid if kernel.bent else []])
    lefts = np.append(low, np.unique(cuts[(cuts > low) & (cuts <= high)]))
    reached = np.searchsorted(enters, lefts, "right") > np.searchsorted(leaves, lefts, "right")
    if not kernel.compact:  # one formula holds throughout
        changes = np.append(True, np.diff(reached))
        lefts, reached = lefts[changes], reached[changes]
    ends = np.append(lefts[1:], np.inf)
    first, final = np.rint(np.array([lefts, np.minimum(np.nextafter(ends, -np.inf), high)]) / unit)
    counts = np.where(reached, np.fmax(final - first, 0) + 1, 0)

    start, last = min(ends[0], high), min(32 * len(ends), most_buckets)
    scale = min(last / abs(lefts[-1] - start), 1e308)
    per_bucket = np.bincount(_bucket(ends, start, scale, last), minlength=last + 1)
    constants = np.array([[start, scale, last, unit, len(ends)]])
    return ends, np.where(reached, first, np.inf), counts, per_bucket, constants


def _bucket(x: np.ndarray, start: Any, scale: Any, last: Any) -> np.ndarray:
    return np.clip((x - start) * scale, 0, last).astype(np.intp)


def _edges(grid: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The first float in each point's reach and the first past it, as a direct sum rounds them."""
    offset = np.array([[-reach], [reach]])
    slack = np.copysign(4, offset) * np.spacing(np.maximum(np.abs(grid), reach))
    inside, outside = grid + offset - slack, grid + offset + slack
    inside = np.where(np.abs(inside - grid) <= reach, inside, grid)
    while True:
        middle = inside + (outside - inside) / 2
        if np.all((middle == inside) | (middle == outside)):
            return inside[0], np.nextafter(inside[1], np.inf)
        within = np.abs(middle - grid) <= reach
        inside, outside = np.where(within, middle, inside), np.where(within, outside, middle)
