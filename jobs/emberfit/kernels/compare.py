"""How far a curve has moved from a reference.

Both are estimated afresh from their sketches, on one grid and with one bandwidth, so the distance
does not depend on the grids or the bandwidths that the two runs happened to use.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from emberfit.kernels.curve import Points
from emberfit.kernels.density import Mirror, density
from emberfit.kernels.grids import density_span, enough_points
from emberfit.kernels.regression import local_fits
from emberfit.kernels.shapes import KERNELS
from emberfit.kernels.sketch import Sketch
from emberfit.spec.kernels import DensitySpec, SmoothSpec


def distance(x: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Total variation: the share of the mass that would have to move, from 0 to 1.

    What lies off the grid counts as one more place.
    """
    gap = first - second
    return min(1.0, float(np.trapezoid(np.abs(gap), x) + abs(np.trapezoid(gap, x))) / 2)


def is_past(facts: Mapping[str, Any], threshold: float | None) -> bool:
    """Whether a stored curve has moved too far. JSON holds an infinite distance as null."""
    if threshold is None or "distance" not in facts:
        return False
    return facts["distance"] is None or facts["distance"] > threshold


def compare_densities(
    spec: DensitySpec, now: Sketch, before: Sketch, bandwidth: float
) -> tuple[float, Points]:
    kernel, bounds = KERNELS[spec.kernel], spec.bounds.limits
    spans = [density_span(sketch, kernel, bandwidth, bounds=bounds) for sketch in (now, before)]
    x = np.union1d(*(np.linspace(*span, enough_points(span, kernel, bandwidth)) for span in spans))
    mirror = Mirror.of(x, bounds, kernel.reach(bandwidth))
    y, reference = (
        mirror.fold(density(sketch.as_moments(), mirror.points, kernel, bandwidth, sketch.total))
        for sketch in (now, before)
    )
    return distance(x, y, reference), {"x": x, "y": y, "reference": reference}


def compare_fits(
    spec: SmoothSpec, now: Sketch, before: Sketch, bandwidth: float
) -> tuple[float, Points]:
    """The root mean square gap at today's rows, in deviations of the reference's y.

    It is infinite if the reference reaches none of today's rows.
    """
    kernel, span = KERNELS[spec.kernel], now.bulk()
    x = np.linspace(*span, enough_points(span, kernel, bandwidth))
    y, reference = (
        local_fits(sketch.as_moments(), x, kernel, bandwidth).value[spec.degree]
        for sketch in (now, before)
    )
    points = {"x": x, "y": y, "reference": reference}
    weight = density(now.as_moments(), x, kernel, bandwidth, now.total)
    both = np.isfinite(y) & np.isfinite(reference) & (weight > 0)
    if not both.any():
        return math.inf, points
    unit = float(np.abs([y[both], reference[both]]).max()) or 1.0
    gaps = y[both] / unit - reference[both] / unit  # whose squares fit in a double
    gap = math.sqrt(np.average(gaps**2, weights=weight[both]))
    deviation = before.y_deviation * before.y_unit or now.y_deviation * now.y_unit
    return (gap / (deviation / unit or math.ulp(0)) if deviation else float(gap > 0)), points
