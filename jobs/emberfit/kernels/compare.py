"""How far curves are from their references, and whether they have moved.

Both are estimated afresh from their sketches, on one grid and with one bandwidth, so the outcome
does not depend on the grids or the bandwidths that the two runs happened to use.
"""

from dataclasses import dataclass

import numpy as np

from emberfit.kernels.change import FALSE_ALARMS, Change, changes
from emberfit.kernels.curve import Facts, Points
from emberfit.kernels.density import density
from emberfit.kernels.grids import Grids, default_span, enough_points, most_points
from emberfit.kernels.moments import Smoother
from emberfit.kernels.ragged import Ragged, by_curve
from emberfit.kernels.regression import LocalFits, critical_t, local_fits
from emberfit.kernels.sketch import Sketch

_ENOUGH = 0.1
"""The gap between two fits that matters, in deviations of y."""


@dataclass(frozen=True)
class Comparisons:
    distance: np.ndarray
    changes: list[Change | None]
    layout: Ragged
    points: Points
    """`x`, and there `y` and the `reference`."""


def is_past(facts: Facts, threshold: float | str | None) -> bool:
    """Whether a stored curve calls for an alert. JSON holds an infinite distance as null."""
    if threshold is None or "distance" not in facts:
        return False
    if isinstance(threshold, str):
        return facts["moved"]
    return facts["distance"] is None or facts["distance"] > threshold


def compare_densities(smoother: Smoother, now: Sketch, before: Sketch) -> Comparisons:
    """The distance is total variation: the share of the mass that would have to move.

    What lies off the grid counts as one more place.
    """
    axis, finest = smoother.axis, most_points(2 * len(now))
    sides = [sketch.along(axis) for sketch in (now, before)]
    spans = [default_span(sketch, smoother, finest) for sketch in sides]
    grids = [Grids.even(axis, span, enough_points(span, smoother, finest)) for span in spans]
    x = np.concatenate([grid.x for grid in grids])
    layout, order = by_curve(np.concatenate([grid.layout.curve for grid in grids]), x, len(now))
    t = axis.forward(x := x[order], layout.curve)
    y, reference = (density(smoother, sketch.as_moments(), t, layout.curve) for sketch in sides)
    gaps = np.append(np.diff(t), 0)
    gaps[layout.last] = 0
    moved = (y - reference) * (gaps + np.roll(gaps, 1)) / 2  # by the trapezoid rule
    distance = np.minimum((layout.sum(np.abs(moved)) + np.abs(layout.sum(moved))) / 2, 1)
    stretch = axis.stretch(x, layout.curve)
    points = {"x": x, "y": y / stretch, "reference": reference / stretch}
    return Comparisons(distance, changes(now, before, axis), layout, points)


@np.errstate(all="ignore")
def compare_fits(
    smoother: Smoother, now: Sketch, before: Sketch, degree: int, widening: np.ndarray
) -> Comparisons:
    """The distance is the root mean square gap at today's rows, in deviations of the reference's y.

    It is infinite if the reference reaches none of today's rows.
    """
    axis, sides = smoother.axis, [sketch.along(smoother.axis) for sketch in (now, before)]
    span = default_span(sides[0], smoother)
    grids = Grids.even(axis, span, enough_points(span, smoother, most_points(len(now))))
    layout, t = grids.layout, axis.forward(grids.x, grids.layout.curve)
    ours, theirs = (local_fits(smoother, s.as_moments(with_y=True), t, layout.curve) for s in sides)
    y, reference = ours.value[degree], theirs.value[degree]

    deviation = before.y_deviation * before.y_unit
    deviation = np.where(deviation > 0, deviation, now.y_deviation * now.y_unit)
    unit = layout.repeat(np.maximum(deviation, np.maximum(1e-12 * layout.max(np.abs(y)), 1e-320)))
    gap = np.nan_to_num(y / unit - reference / unit, nan=np.nan)
    weight = density(smoother, sides[0].as_moments(), t, layout.curve) * np.isfinite(gap)
    weight /= layout.repeat(layout.sum(weight))
    distance = np.sqrt(layout.sum(weight * np.nan_to_num(gap**2)))

    correlated = 3 * smoother.deviation / (t[layout.first + 1] - t[layout.first])
    ours, theirs = (LocalFits(np.vstack([f.table[:4] / unit, f.table[4:]])) for f in (ours, theirs))
    evidence = _evidence(layout, ours, theirs, widening, np.maximum(correlated, 1))
    evidence = np.nan_to_num(evidence * (np.abs(gap) >= _ENOUGH))
    found: list[Change | None] = [None] * len(now)
    for at in layout.argmax(evidence)[layout.max(evidence) > 0]:
        change = {"at": grids.x[at], "from": reference[at], "to": y[at]}
        found[layout.curve[at]] = {name: float(value) for name, value in change.items()}
    points = {"x": grids.x, "y": y, "reference": reference}
    return Comparisons(np.where(np.isnan(distance), np.inf, distance), found, layout, points)


def _evidence(
    layout: Ragged, ours: LocalFits, theirs: LocalFits, widening: np.ndarray, correlated: np.ndarray
) -> np.ndarray:
    """Each point's gap in standard errors, if noise explains neither it nor its curve's mean gap.

    It takes the quadratic fits, which a change in where x lies does not bias, and the larger
    estimate of the noise, since few rows of a skewed y often give too small a one. Errors are
    `correlated` over so many points.
    """
    gap, gains = ours.value[2] - theirs.value[2], ours.gain**2 + theirs.gain**2
    noise = np.maximum(np.maximum(ours.noise, theirs.noise), 1e-6) * layout.repeat(widening)
    freedom = np.minimum(ours.freedom, theirs.freedom)
    score = np.abs(gap) / (noise * np.sqrt(gains))
    tests = np.sum(np.minimum(layout.sizes, 6 * layout.sizes / correlated + 3))
    stands_out = score > critical_t(freedom, FALSE_ALARMS / 2 / tests)

    weight = np.where(np.isfinite(score), 1 / gains, 0)
    total = layout.sum(np.nan_to_num(weight * gap))
    error = np.sqrt(correlated * layout.sum(np.nan_to_num(weight * noise**2)))
    pooled = np.maximum(layout.sum(np.nan_to_num(freedom)) / (2 * correlated), 1)
    is_shifted = np.abs(total) > error * critical_t(pooled, FALSE_ALARMS / 2 / len(layout))
    is_shifted &= np.abs(total) >= _ENOUGH * layout.sum(weight)
    is_part = layout.repeat(is_shifted) & (gap * layout.repeat(total) > 0)
    return score * (stands_out | is_part) * (np.abs(gap) >= _ENOUGH)
