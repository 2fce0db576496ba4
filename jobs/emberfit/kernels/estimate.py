"""From a spec and its rows to curves: statistics, a sketch where one is needed, and exact sums."""

import math
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from emberfit.errors import DataError
from emberfit.kernels import grids
from emberfit.kernels.bandwidth import by_rule
from emberfit.kernels.crossvalidation import cross_validated, default_block, dependence
from emberfit.kernels.curve import Curve, Points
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
    kernel, (usable, estimate) = KERNELS[spec.kernel], _triage(table, spec)
    is_settled = not isinstance(spec.bandwidth, str) and (spec.grid.points or spec.grid.at)
    sketches = [] if is_settled else sketch_curves(table, usable)
    plans = [_plan_density(spec, *each, len(usable)) for each in zip_longest(usable, sketches)]
    moments = exact_moments(table, [request for request, _ in plans])
    sketches = sketches or _sketch_after(table, usable, moments)
    for (request, mirror), bins, sketch in zip(plans, moments, sketches, strict=True):
        x, h = mirror.grid, request.bandwidth
        y = mirror.fold(density(bins, mirror.points, kernel, h, sketch.total))
        curve = _curve(request, {"x": x, "y": y}, sketch, request.curve.column in table.times)
        curve.facts["quantiles"] = {f"{share:g}": sketch.quantile(share) for share in QUANTILES}
        curve.facts["modes"] = modes(x, y, kernel, sketch.size * h)
        estimate.curves.append(curve)
    return estimate


def estimate_regression(table: InputTable, spec: SmoothSpec) -> Estimate:
    kernel, (usable, estimate) = KERNELS[spec.kernel], _triage(table, spec)
    sketches, is_time = sketch_curves(table, usable), spec.x in table.times
    pairs = zip(usable, sketches, strict=True)
    plans = [_plan_regression(spec, *each, len(usable), is_time) for each in pairs]
    moments = exact_moments(table, [request for request, _ in plans])
    for (request, block), bins, sketch in zip(plans, moments, sketches, strict=True):
        x, h = request.grid, request.bandwidth
        fits = local_fits(bins, x, kernel, h)
        widening = math.sqrt(dependence(sketch, kernel, h, block)) if block else 1.0
        lower, upper = fits.band(spec.degree, spec.level, widening)
        points = {"x": x, "y": fits.value[spec.degree], "lower": lower, "upper": upper}
        points |= {"degree_0": fits.value[0], "degree_1": fits.value[1]}
        estimate.curves.append(curve := _curve(request, points, sketch, is_time))
        curve.facts |= {"leave_out": block, "widening": widening}
    return estimate


def _plan_density(
    spec: DensitySpec, curve: CurveStatistics, sketch: Sketch, curves: int
) -> tuple[Request, Mirror]:
    """The sketch is read only for what the spec leaves open."""
    kernel, bounds, h = KERNELS[spec.kernel], spec.bounds.limits, spec.bandwidth
    h = by_rule(h, sketch, kernel) if isinstance(h, str) else h
    if not (spec.grid.points or spec.grid.at):
        span = grids.density_span(sketch, kernel, h, grids.most_points(curves), bounds)
    else:
        low, high = curve.ranges["x"]
        span = (low, high) if low < high else (low - h, low + h)
    mirror = Mirror.of(grids.make_grid(spec, span, h, curves), bounds, kernel.reach(h))
    return Request(curve, mirror.points, h), mirror


def _plan_regression(
    spec: SmoothSpec, curve: CurveStatistics, sketch: Sketch, curves: int, is_time: bool
) -> tuple[Request, float]:
    """The sums to ask for, and the distance within which rows count as dependent."""
    kernel, block, h = KERNELS[spec.kernel], spec.leave_out, spec.bandwidth
    if block is None:
        block = default_block(sketch) if is_time else 0.0
    if h == "cv":
        h = cross_validated(sketch, kernel, spec.degree, block)
    h = by_rule(h, sketch, kernel) if isinstance(h, str) else h
    span = curve.ranges["x"] if spec.grid.points else sketch.bulk()
    return Request(curve, grids.make_grid(spec, span, h, curves), h, sketch.y_median), block


def _triage(table: InputTable, spec: KernelSpec) -> tuple[list[CurveStatistics], Estimate]:
    """The curves that can be estimated, and an estimate that says why the others cannot."""
    usable, skipped, rows = [], [], 0
    for curve in describe_curves(table):
        rows += curve.rows + sum(curve.left_out.values())
        if reason := _obstacle(curve, spec):
            skipped.append({"column": curve.column, "group": curve.group, "reason": reason})
        else:
            usable.append(curve)
    each = spec.grid.points or len(spec.grid.at or ())
    if each * len(usable) > MAX_POINTS_IN_ALL:
        raise DataError(
            f"{len(usable):,} curves of {each:,} points come to more than "
            f"{MAX_POINTS_IN_ALL:,} points. Ask for a smaller grid."
        )
    return usable, Estimate([], skipped, rows // len(spec.measured()))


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
    table: InputTable, usable: list[CurveStatistics], moments: list[BinMoments]
) -> list[Sketch]:
    """Bins that hold every row, finely enough, are a sketch already and save a pass."""
    sketches = {
        at: sketch
        for at, bins in enumerate(moments)
        if bins.rows.sum() == usable[at].rows and (sketch := Sketch.of_moments(bins)).resolves(20)
    }
    others = [at for at in range(len(usable)) if at not in sketches]
    sketches.update(zip(others, sketch_curves(table, [usable[at] for at in others]), strict=True))
    return [sketches[at] for at in range(len(usable))]


def _curve(request: Request, points: Points, sketch: Sketch, is_time: bool) -> Curve:
    curve, outside = request.curve, sketch.share_outside(*points["x"][[0, -1]])
    facts = {"rows": curve.rows, "left_out": curve.left_out, "outside": outside, "is_time": is_time}
    return Curve(curve.column, curve.group, request.bandwidth, points, sketch, facts)
