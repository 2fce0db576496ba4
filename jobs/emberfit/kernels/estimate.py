"""From a spec and its rows to curves: statistics, a sketch where one is needed, and exact sums."""

import math
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from emberfit.errors import DataError
from emberfit.kernels import grids
from emberfit.kernels.bandwidth import by_rule
from emberfit.kernels.crossvalidation import cross_validated, default_block, dependence
from emberfit.kernels.curve import Curve
from emberfit.kernels.density import Mirror, density, modes
from emberfit.kernels.moments import BinMoments
from emberfit.kernels.observations import CurveStatistics, describe_curves
from emberfit.kernels.regression import local_fits
from emberfit.kernels.shapes import KERNELS
from emberfit.kernels.sketch import Sketch
from emberfit.kernels.sketching import sketch_curves
from emberfit.kernels.summing import Request, exact_moments
from emberfit.kernels.table import InputTable
from emberfit.spec.kernels import DensitySpec, KernelSpec, SmoothSpec

MAX_POINTS_IN_ALL = 5_000_000
QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)


@dataclass(frozen=True)
class Estimate:
    curves: list[Curve]
    skipped: list[dict[str, Any]]
    """The column, the group and the reason for each curve that could not be estimated."""
    rows: int
    """All rows read, usable or not."""


def estimate_density(table: InputTable, spec: DensitySpec) -> Estimate:
    kernel = KERNELS[spec.kernel]
    everyone = describe_curves(table, spec)
    usable, skipped = _triage(everyone, spec)
    is_settled = not isinstance(spec.bandwidth, str) and (spec.grid.points or spec.grid.at)
    sketches = [] if is_settled else sketch_curves(table, spec, usable)
    plans = [
        _plan_density(spec, curve, sketch, _finest(usable))
        for curve, sketch in zip_longest(usable, sketches)
    ]
    all_moments = exact_moments(table, spec, [request for request, _ in plans])
    sketches = sketches or _sketch_after(table, spec, usable, all_moments)

    curves = []
    for (request, mirror), bins, sketch in zip(plans, all_moments, sketches, strict=True):
        x, h, curve = mirror.grid, request.bandwidth, request.curve
        y = mirror.fold(density(bins, mirror.points, kernel, h, sketch.total))
        name = spec.measured()[curve.column]
        facts = _facts(curve, sketch, x, name in table.times) | {
            "quantiles": {f"{share:g}": sketch.quantile(share) for share in QUANTILES},
            "modes": modes(x, y, kernel, sketch.size * h),
        }
        curves.append(Curve(name, curve.group, h, {"x": x, "y": y}, sketch, facts))
    return Estimate(curves, skipped, _rows_read(everyone))


def estimate_regression(table: InputTable, spec: SmoothSpec) -> Estimate:
    kernel, is_time = KERNELS[spec.kernel], spec.x in table.times
    everyone = describe_curves(table, spec)
    usable, skipped = _triage(everyone, spec)
    sketches = sketch_curves(table, spec, usable)
    plans = [
        _plan_regression(spec, curve, sketch, _finest(usable), is_time)
        for curve, sketch in zip(usable, sketches, strict=True)
    ]
    all_moments = exact_moments(table, spec, [request for request, _ in plans])

    curves = []
    for (request, block), bins, sketch in zip(plans, all_moments, sketches, strict=True):
        x, h, curve = request.grid, request.bandwidth, request.curve
        fits = local_fits(bins, x, kernel, h)
        widening = math.sqrt(dependence(sketch, kernel, h, block)) if block else 1.0
        lower, upper = fits.band(spec.degree, spec.level, widening)
        points = {"x": x, "y": fits.value[spec.degree], "lower": lower, "upper": upper}
        points |= {"degree_0": fits.value[0], "degree_1": fits.value[1]}
        facts = _facts(curve, sketch, x, is_time) | {"leave_out": block, "widening": widening}
        curves.append(Curve(spec.measured()[curve.column], curve.group, h, points, sketch, facts))
    return Estimate(curves, skipped, _rows_read(everyone))


def _plan_density(
    spec: DensitySpec, curve: CurveStatistics, sketch: Sketch, finest: int
) -> tuple[Request, Mirror]:
    """The sketch is read only for what the spec leaves open."""
    kernel, bounds, h = KERNELS[spec.kernel], spec.bounds.limits, spec.bandwidth
    h = by_rule(h, sketch, kernel) if isinstance(h, str) else h
    if not (spec.grid.points or spec.grid.at):
        span = grids.density_span(sketch, kernel, h, finest, bounds)
    else:
        low, high = curve.ranges["x"]
        span = (low, high) if low < high else (low - h, low + h)
    x = grids.make_grid(spec.grid, span, grids.enough_points(span, kernel, h, finest), spec.seed)
    mirror = Mirror.of(x, bounds, kernel.reach(h))
    return Request(curve, mirror.points, h), mirror


def _plan_regression(
    spec: SmoothSpec, curve: CurveStatistics, sketch: Sketch, finest: int, is_time: bool
) -> tuple[Request, float]:
    """The sums to ask for, and the distance within which rows count as dependent."""
    kernel, block, h = KERNELS[spec.kernel], spec.leave_out, spec.bandwidth
    if block is None:
        block = default_block(sketch) if is_time else 0.0
    if h == "cv":
        h = cross_validated(sketch, kernel, spec.degree, block)
    h = by_rule(h, sketch, kernel) if isinstance(h, str) else h
    span = curve.ranges["x"] if spec.grid.points else sketch.bulk()
    x = grids.make_grid(spec.grid, span, grids.enough_points(span, kernel, h, finest), spec.seed)
    return Request(curve, x, h, sketch.y_median), block


def _triage(
    everyone: list[CurveStatistics], spec: KernelSpec
) -> tuple[list[CurveStatistics], list[dict[str, Any]]]:
    """The curves that can be estimated, and why the others cannot."""
    usable, skipped = [], []
    for curve in everyone:
        if reason := _obstacle(curve, spec):
            name = spec.measured()[curve.column]
            skipped.append({"column": name, "group": curve.group, "reason": reason})
        else:
            usable.append(curve)
    each = spec.grid.points or len(spec.grid.at or ())
    if each * len(usable) > MAX_POINTS_IN_ALL:
        raise DataError(
            f"{len(usable):,} curves of {each:,} points come to more than "
            f"{MAX_POINTS_IN_ALL:,} points. Ask for a smaller grid."
        )
    return usable, skipped


def _obstacle(curve: CurveStatistics, spec: KernelSpec) -> str | None:
    if not curve.rows:
        counts = ", ".join(f"{count:,} {why}" for why, count in curve.left_out.items() if count)
        return f"no row can be used ({counts})"
    if curve.ranges["x"][0] < curve.ranges["x"][1]:
        return None
    if isinstance(spec, SmoothSpec):
        return f"{spec.x} is constant, so there is no curve to follow"
    if spec.by and not isinstance(spec.bandwidth, str):  # a group of one value is one bump
        return None
    values = "it has only one row" if curve.rows == 1 else f"it is constant ({curve.rows:,} rows)"
    return f"{values}, so it has no spread to estimate a density from"


def _sketch_after(
    table: InputTable,
    spec: KernelSpec,
    usable: list[CurveStatistics],
    all_moments: list[BinMoments],
) -> list[Sketch]:
    """Bins that hold every row, finely enough, are a sketch already and save a pass."""
    sketches = {
        at: sketch
        for at, bins in enumerate(all_moments)
        if bins.rows.sum() == usable[at].rows and (sketch := Sketch.of_moments(bins)).resolves(20)
    }
    others = [at for at in range(len(usable)) if at not in sketches]
    found = sketch_curves(table, spec, [usable[at] for at in others])
    sketches.update(zip(others, found, strict=True))
    return [sketches[at] for at in range(len(usable))]


def _finest(usable: list[CurveStatistics]) -> int:
    """Default grids coarsen when there are thousands of curves."""
    return min(max(1_000_000 // len(usable), 128), grids.FINEST)


def _facts(curve: CurveStatistics, sketch: Sketch, x: np.ndarray, is_time: bool) -> dict[str, Any]:
    return {
        "rows": curve.rows,
        "left_out": curve.left_out,
        "outside": sketch.share_outside(x[0], x[-1]),
        "is_time": is_time,
    }


def _rows_read(everyone: list[CurveStatistics]) -> int:
    return sum(each.rows + sum(each.left_out.values()) for each in everyone if each.column == 0)
