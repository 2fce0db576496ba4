"""What a spec leaves open, chosen from the sketches: each curve's scale, bandwidth and grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from emberfit.errors import SpecError
from emberfit.kernels import grids
from emberfit.kernels.axis import Axis
from emberfit.kernels.bandwidth import RULES
from emberfit.kernels.crossvalidation import cross_validated, default_block
from emberfit.kernels.moments import Smoother
from emberfit.kernels.observations import CurveStatistics
from emberfit.kernels.ragged import Ragged
from emberfit.kernels.shapes import KERNELS
from emberfit.kernels.sketch import Sketch
from emberfit.kernels.table import InputTable
from emberfit.spec.kernels import KernelSpec, SmoothSpec

_WIDE = 100
"""The ratio of the 99th percentile to the first at which data spans orders of magnitude."""


@dataclass(frozen=True)
class Choices:
    smoother: Smoother
    grids: grids.Grids
    is_time: np.ndarray
    block: np.ndarray
    """The distance within which rows count as dependent."""

    @classmethod
    def of(cls, table: InputTable, curves: CurveStatistics, sketch: Sketch) -> Self:
        spec, threads = table.spec, table.threads
        names = [spec.x] * len(spec.measured()) if isinstance(spec, SmoothSpec) else spec.measured()
        is_time = np.array([name in table.times for name in names])[curves.column]
        axis = Axis(_is_log(spec, curves, sketch, is_time), spec.limits, spec.period)
        along, kernel = sketch.along(axis), KERNELS[spec.kernel]
        block = _block(spec, along, is_time)
        if isinstance(spec, SmoothSpec) and spec.rule == "cv":
            bandwidth = cross_validated(along, kernel, spec.degree, block, spec.period, threads)
        elif spec.rule:
            deviation = RULES[spec.rule](along, spec.period)
            bandwidth = np.maximum(deviation, _rounding(sketch, axis)) * kernel.per_gaussian
        else:
            bandwidth = np.full(len(curves), spec.bandwidth)
        smoother = Smoother(kernel, bandwidth, axis, threads)
        span = _span(spec, curves, along, smoother)
        return cls(smoother, grids.make_grids(spec, smoother, span), is_time, block)


def _is_log(
    spec: KernelSpec, curves: CurveStatistics, sketch: Sketch, is_time: np.ndarray
) -> np.ndarray:
    """One answer for all of a column's groups.

    By default: for positive data that is wide, and that a normal curve fits better in logarithms.
    """
    if spec.scale == "log" and is_time.any():
        raise SpecError("scale: dates and times have no log scale. Remove the key.")
    is_in_units = spec.bandwidth != "auto" or spec.period or getattr(spec, "leave_out", None)
    if spec.scale != "auto" or is_in_units or not spec.grid.is_positive:
        return np.full(len(curves), spec.scale == "log")
    columns = Ragged.of_sizes(np.unique_counts(curves.column).counts)
    is_positive = columns.sum((curves.ranges["x"][0] <= 0) | is_time) == 0
    if not is_positive.any():
        return columns.repeat(is_positive)
    pooled, shares = Ragged(sketch.layout.offsets[columns.offsets]), np.arange(1, 100) / 100
    logs = np.log(
        np.where(is_positive, pooled.quantiles(sketch.x, *shares, weights=sketch.rows), 1)
    )
    logs -= logs[-1]
    is_skewed = logs.std(axis=0) * np.exp(logs.mean(axis=0)) < np.exp(logs).std(axis=0)
    return columns.repeat((logs[0] <= -np.log(_WIDE)) & is_skewed)


def _block(spec: KernelSpec, sketch: Sketch, is_time: np.ndarray) -> np.ndarray:
    if not isinstance(spec, SmoothSpec):
        return np.zeros(len(sketch))
    if spec.leave_out is None and is_time.all() and not spec.period:
        return default_block(sketch)
    return np.full(len(sketch), spec.leave_out or 0.0)


def _rounding(sketch: Sketch, axis: Axis) -> np.ndarray:
    """In logarithms, rounding leaves its widest gaps among the least values: bridge those."""
    if not axis.is_log.any():
        return np.zeros(len(sketch))
    return 0.6 * np.log1p(sketch.step / np.where(axis.is_log, sketch.quantile(0.05), np.inf))


def _span(
    spec: KernelSpec, curves: CurveStatistics, sketch: Sketch, smoother: Smoother
) -> np.ndarray:
    if spec.period or not spec.grid.size:
        finest = None if isinstance(spec, SmoothSpec) else grids.most_points(len(curves))
        return grids.default_span(sketch, smoother, finest)
    ends, axis = curves.ranges["x"], smoother.axis
    around = axis.back(axis.forward(ends) + np.outer([-1, 1], smoother.bandwidth))
    return np.where(ends[0] < ends[1], ends, around)
