"""The passes that every estimate makes, and as few of them as the input allows.

1. Each curve's range, unless the files' footers give it.
2. A sketch. A curve with few values keeps them all, and needs no more.
3. Exact sums. With a given bandwidth they come first, and their bins usually serve as the sketch.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from emberfit.errors import DataError, InputChangedError
from emberfit.kernels.curve import skipped_lines
from emberfit.kernels.moments import BinMoments, Smoother
from emberfit.kernels.observations import CurveStatistics, describe_curves, recorded_curves
from emberfit.kernels.planning import Choices
from emberfit.kernels.sketch import Sketch
from emberfit.kernels.sketching import bins_for, is_far, refined, rough_sketch
from emberfit.kernels.summing import ExactSums, Request, exact_sums
from emberfit.kernels.table import InputTable
from emberfit.spec.kernels import DensitySpec, KernelSpec, SmoothSpec

MAX_POINTS_IN_ALL = 5_000_000

AtPoints = Callable[[Smoother, BinMoments, np.ndarray, np.ndarray], np.ndarray]
"""From bins, and points along the axis with their curves, to values at those points."""


@dataclass(frozen=True)
class Summed:
    """All that the passes found."""

    curves: CurveStatistics
    sketch: Sketch
    choices: Choices
    large: np.ndarray
    """The curves that have `sums`. The others' sketches are exact."""
    sums: ExactSums | None
    skipped: list[dict[str, Any]]
    """The column, the group and the reason for each curve that could not be estimated."""
    rows: int
    """All rows read, usable or not."""

    @cached_property
    def t(self) -> np.ndarray:
        """The grids' points, along the axis."""
        grids = self.choices.grids
        return self.choices.smoother.axis.forward(grids.x, grids.layout.curve)

    @cached_property
    def finest(self) -> Sketch:
        """Along the axis. For a density, no bin straddles a grid point or a marked value."""
        along = self.sketch.along(self.choices.smoother.axis)
        return along.replacing(self.large, self.sums.sketch) if self.sums else along

    def evaluate(self, compute: AtPoints) -> np.ndarray:
        smoother, layout = self.choices.smoother, self.choices.grids.layout
        small = np.setdiff1d(np.arange(len(self.curves)), self.large, assume_unique=True)
        parts = [(self.large, self.sums.moments)] if self.sums else []
        if len(small):
            along = self.sketch.take(small).along(smoother.axis.take(small))
            parts.append((small, along.as_moments(with_y="y" in self.curves.ranges)))
        if len(parts) == 1:
            return compute(smoother, parts[0][1], self.t, layout.curve)
        places, values = [], []
        for curves, bins in parts:
            own, at = layout.take(curves)
            places.append(at)
            values.append(compute(smoother.take(curves), bins, self.t[at], own.curve))
        return np.hstack(values)[..., np.argsort(np.hstack(places), kind="stable")]


def make_passes(table: InputTable) -> Summed:
    if (recorded := recorded_curves(table)) is not None:
        with suppress(InputChangedError):  # footers say nothing of NaN, and may be wrong
            return _make_passes(table, recorded)
    return _make_passes(table, describe_curves(table))


def _make_passes(table: InputTable, every: CurveStatistics) -> Summed:
    spec, (curves, skipped) = table.spec, _triage(table.spec, every)
    rows = int(every.rows.sum() + np.sum(list(every.left_out.values()))) // len(spec.measured())
    sketch = rough_sketch(table, curves)
    large, sums = np.flatnonzero(~sketch.is_exact), None

    def summed(choices: Choices) -> ExactSums:
        own = curves.take(large), choices.smoother.take(large), choices.grids.take(large)
        marks = tuple(spec.above) if isinstance(spec, DensitySpec) else ()
        bins = max(bins_for(len(curves)) // 8, 256)
        return exact_sums(table, Request(*own, sketch.y_median[large], bins, marks))

    if len(large) and _can_guess(spec, curves.take(large)):
        sums = summed(guess := Choices.of(table, curves, sketch))
        is_coarse = ~(sums.is_narrow & sums.sketch.resolves(20))
        is_coarse |= is_far(sums.moments.y_origin, sums.sketch)
        sketch = refined(table, curves, sketch.replacing(large, sums.sketch), large[is_coarse])
        choices = Choices.of(table, curves, sketch)
        is_spoilt = is_far(sums.moments.y_origin, sketch.take(large)).any()
        if is_spoilt or not np.array_equal(choices.grids.x, guess.grids.x):
            sums = None
    else:
        choices = Choices.of(table, curves, sketch := refined(table, curves, sketch, large))
    if not sums and len(large := np.flatnonzero(~sketch.is_exact)):
        sums = summed(choices)
    return Summed(curves, sketch, choices, large, sums, skipped, rows)


def _can_guess(spec: KernelSpec, curves: CurveStatistics) -> bool:
    """Whether the grids are likely to follow from the ranges alone."""
    if spec.rule or spec.scale == "log":
        return False
    width = np.ptp(curves.ranges["x"], axis=0).max()
    return bool(spec.grid.size or width < 500 * float(spec.bandwidth))


def _triage(
    spec: KernelSpec, every: CurveStatistics
) -> tuple[CurveStatistics, list[dict[str, Any]]]:
    """The curves that can be estimated, and why the others cannot."""
    low, high = every.ranges["x"]
    allows_constant = bool(isinstance(spec, DensitySpec) and spec.by and not spec.rule)  # one bump
    is_usable = (every.rows > 0) & ((low < high) | allows_constant)
    others = every.take(np.flatnonzero(~is_usable))
    skipped = [
        {"column": column, "group": group, "reason": _obstacle(spec, others, at)}
        for at, (column, group) in enumerate(zip(*others.names(spec).values(), strict=True))
    ]
    if not is_usable.any():
        raise DataError("\n".join([f"{spec.data.train}:", *skipped_lines(skipped, spec.by)]))
    if (spec.grid.size or 0) * is_usable.sum() > MAX_POINTS_IN_ALL:
        raise DataError(
            f"{is_usable.sum():,} curves of {spec.grid.size:,} points come to more than "
            f"{MAX_POINTS_IN_ALL:,} points. Ask for a smaller grid."
        )
    return every.take(np.flatnonzero(is_usable)), skipped


def _obstacle(spec: KernelSpec, curves: CurveStatistics, at: int) -> str:
    if not (rows := curves.rows[at]):
        counts = ", ".join(f"{n[at]:,} {why}" for why, n in curves.left_out.items() if n[at])
        return f"no row can be used ({counts})"
    if isinstance(spec, SmoothSpec):
        return f"{spec.x} is constant, so there is no curve to follow"
    values = "it has only one row" if rows == 1 else f"it is constant ({rows:,} rows)"
    return f"{values}, so it has no spread to estimate a density from"
