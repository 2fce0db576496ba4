"""The pass that makes kernel sums exact: it cuts x wherever a kernel's formula changes.

All rows of a cell reach the same grid points, from the same side. Cells are also cut at multiples
of a small unit, which keeps the powers small and so keeps the digits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from emberfit.kernels.cells import Cells
from emberfit.kernels.grids import is_even
from emberfit.kernels.observations import Census, Observations, broadcast
from emberfit.kernels.reduce import power_sums
from emberfit.kernels.shapes import Kernel

_BUCKETS = 2**16


@dataclass(frozen=True)
class Request:
    """Sums that are wanted for one curve, on a sorted grid."""

    census: Census
    grid: np.ndarray
    bandwidth: float
    y_origin: float | None = None
    """For a regression: a typical y, to take from each before summing."""

    @property
    def largest(self) -> float:
        return max(abs(self.census.low), abs(self.census.high))

    @property
    def unit(self) -> float:
        """A power of two, so that x / unit and its distance from a whole number are exact."""
        width = (self.census.high - self.census.low) / 256 or math.inf
        # A fit far from its rows magnifies any error in their weights.
        per_bandwidth = 8 if self.y_origin is None else 16
        return 2.0 ** math.floor(math.log2(min(self.bandwidth / per_bandwidth, width)))


def sum_cells(
    observations: Observations, requests: Sequence[Request], kernel: Kernel
) -> list[Cells]:
    """One pass, whose result does not grow with the rows."""
    if not requests:
        return []
    even = all(is_even(request.grid) for request in requests)
    rows, stretch = (_by_arithmetic if even else _by_join)(observations, requests, kernel)
    units = F.col("x") * F.col("per_unit")
    # Both terms only rise with x, so their sum changes wherever either does.
    cell, t = stretch + _rounded(units), units - _rounded(units)
    if all(request.largest < 2**51 * request.unit for request in requests):
        cell = cell.cast("long")  # which the JVM groups by a third faster
    degrees = _degrees(kernel, regression="y" in observations.fields)
    found = power_sums(rows, cell, t, degrees, "w" in observations.fields, len(requests))
    cells = []
    for request, (extents, sums) in zip(requests, found, strict=True):
        origin = _rounded(extents["low"] / request.unit) * request.unit
        y_origin = request.y_origin or 0
        cells.append(
            Cells(**extents, origin=origin, unit=request.unit, sums=sums, y_origin=y_origin)
        )
    return cells


def _rounded(value: Any) -> Any:
    """The nearest whole number, the same in NumPy and on any engine: `rint`s differ on halves."""
    return value + 1.5 * 2**52 - 1.5 * 2**52


def _degrees(kernel: Kernel, regression: bool) -> dict[str, int]:
    degree = kernel.degree
    if not regression:
        return {"w": max(degree, 1), "ww": 0}
    # K² needs more powers to be exact, but they would move a band by under a thousandth.
    return {"w": degree + 4, "ww": degree + 4, "wy": degree + 2, "wyy": degree}


def _rows(
    observations: Observations, requests: Sequence[Request], settings: list[dict[str, float]]
) -> DataFrame:
    shared = [
        {"per_unit": 1 / request.unit, "y_origin": request.y_origin or 0} for request in requests
    ]
    merged = [common | own for common, own in zip(shared, settings, strict=True)]
    return observations.with_settings([request.census for request in requests], merged)


def _by_arithmetic(
    observations: Observations, requests: Sequence[Request], kernel: Kernel
) -> tuple[DataFrame, Column]:
    """The rows, and a number for each stretch between cuts: null where no point is in reach."""
    settings = [
        {
            "start": grid[0],
            "end": grid[-1],
            "last": len(grid) - 1,
            "step": (grid[-1] - grid[0]) / (len(grid) - 1),
            "reach": kernel.reach(request.bandwidth),
        }
        for request in requests
        for grid in [request.grid]
    ]
    x, reach = F.col("x"), F.col("reach")
    # A row reaches the grid points from `first` up to, but not including, `stop`.
    first, point = _nearest(x - reach)
    first += (x - point > reach).cast("double")
    stop, point = _nearest(x + reach)
    stop += (point - x <= reach).cast("double")
    rows = _rows(observations, requests, settings).withColumns({"first": first, "stop": stop})
    stretch = F.col("first") + F.col("stop") if kernel.compact else F.lit(0.0)
    if kernel.bent:
        middle, point = _nearest(x)
        stretch += middle + (point <= x).cast("double")
    return rows, F.when(F.col("first") < F.col("stop"), stretch)


def _nearest(value: Column) -> tuple[Column, Column]:
    """The nearest grid point's position and, bit for bit as `np.linspace` has it, its value.

    Testing a row against that value settles ties at a kernel's edge as a direct sum does.
    """
    start, step, last = F.col("start"), F.col("step"), F.col("last")
    position = _clipped(_rounded((value - start) * (1 / step)), last)
    return position, F.when(position < last, position * step + start).otherwise(F.col("end"))


def _clipped(position: Column, last: Column) -> Column:
    return F.least(F.greatest(position, F.lit(0.0)), last)


def _by_join(
    observations: Observations, requests: Sequence[Request], kernel: Kernel
) -> tuple[DataFrame, Column]:
    """For uneven grids: a row's even bucket names the few stretches that it may lie in."""
    settings, tables = zip(
        *(_stretches(request, kernel, curve) for curve, request in enumerate(requests)), strict=True
    )
    rows = _rows(observations, requests, list(settings))
    x = F.col("x")
    bucket = _clipped((x - F.col("start")) * F.col("per_bucket"), F.col("last")).cast("long")
    its_bucket = bucket + F.col("curve").cast("long") * _BUCKETS == F.col("bucket")
    within = (x >= F.col("left")) & (x < F.col("right"))
    stretches = broadcast(rows, pa.concat_tables(tables))
    return rows.join(stretches, its_bucket & within, "inner"), F.col("stretch")


def _stretches(request: Request, kernel: Kernel, curve: int) -> tuple[dict[str, float], pa.Table]:
    """How to find a row's bucket, and the stretches in reach that overlap each bucket."""
    grid, reach = request.grid, kernel.reach(request.bandwidth)
    enters = _edge(grid, -reach)
    leaves = np.nextafter(_edge(grid, reach), np.inf)
    cuts = np.unique(np.concatenate([enters, leaves, grid if kernel.bent else []]))
    reached = np.searchsorted(enters, cuts, "right") > np.searchsorted(leaves, cuts, "right")
    stretch = np.flatnonzero(reached)

    start, end = max(cuts[0], request.census.low), min(cuts[-1], request.census.high)
    last = min(4 * len(cuts), _BUCKETS - 1)
    per_bucket = last / (end - start) if end > start else 0.0
    buckets = np.clip((cuts - start) * per_bucket, 0, last).astype(int)
    counts = buckets[stretch + 1] - buckets[stretch] + 1
    stretch = np.repeat(stretch, counts)
    nth = np.arange(len(stretch)) - np.repeat(np.cumsum(counts) - counts, counts)
    table = {
        "bucket": curve * _BUCKETS + buckets[stretch] + nth,
        "left": cuts[stretch],
        "right": cuts[stretch + 1],
        "stretch": stretch * float(kernel.compact),
    }
    return {"start": start, "per_bucket": per_bucket, "last": last}, pa.table(table)


def _edge(grid: np.ndarray, offset: float) -> np.ndarray:
    """The furthest float from each point whose rounded distance is within the offset."""
    slack = math.copysign(4, offset) * np.spacing(np.maximum(np.abs(grid), abs(offset)))
    inside, outside = grid + offset - slack, grid + offset + slack
    inside = np.where(np.abs(inside - grid) <= abs(offset), inside, grid)
    while True:
        middle = inside + (outside - inside) / 2
        if np.all((middle == inside) | (middle == outside)):
            return inside
        within = np.abs(middle - grid) <= abs(offset)
        inside, outside = np.where(within, middle, inside), np.where(within, outside, middle)
