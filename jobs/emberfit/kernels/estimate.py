"""From a spec and its rows to curves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emberfit.kernels.crossvalidation import dependence
from emberfit.kernels.curve import CurveSet, Points, records
from emberfit.kernels.density import density, modes
from emberfit.kernels.joint import Surface, joint_densities
from emberfit.kernels.passes import Summed, make_passes
from emberfit.kernels.quantiles import local_quantiles
from emberfit.kernels.regression import LocalFits, local_fits
from emberfit.kernels.table import InputTable
from emberfit.spec.kernels import DensitySpec, KernelSpec, SmoothSpec

QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
FEW_ROWS = 50


@dataclass(frozen=True)
class Estimate:
    curves: CurveSet
    skipped: list[dict[str, Any]]
    rows: int
    surfaces: list[Surface]


def estimate_density(table: InputTable, spec: DensitySpec) -> Estimate:
    found = make_passes(table)
    sketch, smoother, grids = found.sketch, found.choices.smoother, found.choices.grids
    curve, axis = grids.layout.curve, smoother.axis
    y, stretch = found.evaluate(density), axis.stretch(grids.x, curve)
    points = {"y": y / stretch, "cumulative": found.finest.share_up_to(found.t, curve)}

    masses, of_masses = _masses(found)
    if any(masses):
        y = np.maximum(y - of_masses, 0)
        points["continuous"] = y / stretch
    quantiles = sketch.quantile(np.array(QUANTILES)[:, None])
    facts = {
        "quantiles": records(dict(zip(map(str, QUANTILES), quantiles, strict=True))),
        "modes": modes(grids, y, smoother, sketch.size),
        "masses": masses,
    }
    if spec.above:
        every = np.arange(len(sketch))
        up_to = (found.finest.share_up_to(axis.forward(0 * every + x), every) for x in spec.above)
        chances = 1 - np.column_stack(list(up_to))
        facts["above"] = [records({"x": spec.above, "share": own}) for own in chances]
    surfaces = joint_densities(table, found) if spec.joint else []
    return Estimate(_curves(spec, found, points, facts), found.skipped, found.rows, surfaces)


def estimate_regression(table: InputTable, spec: SmoothSpec) -> Estimate:
    found = make_passes(table)
    sketch, choices = found.sketch, found.choices
    smoother, layout = choices.smoother, choices.grids.layout
    fits, widening = (
        LocalFits(found.evaluate(lambda *at: local_fits(*at).table)),
        np.ones(len(sketch)),
    )
    if choices.block.any():
        widening = np.sqrt(dependence(sketch.along(smoother.axis), smoother, choices.block))
    lower, upper = fits.band(spec.degree, spec.level, layout.repeat(widening))
    points = {"y": fits.value[spec.degree], "lower": lower, "upper": upper}
    points |= {"degree_0": fits.value[0], "degree_1": fits.value[1]}
    if spec.quantiles:
        quantiles = local_quantiles(table, found, spec.quantiles, np.isfinite(points["y"]))
        points |= {f"quantile_{q:g}": y for q, y in zip(spec.quantiles, quantiles, strict=True)}
    facts = {"leave_out": choices.block, "widening": widening}
    return Estimate(_curves(spec, found, points, facts), found.skipped, found.rows, [])


def _masses(found: Summed) -> tuple[list[list[dict[str, float]]], np.ndarray]:
    """Each curve's piles of one value, and what they add to its density."""
    sketch, smoother, layout = found.sketch, found.choices.smoother, found.choices.grids.layout
    piles, added = sketch.only(sketch.is_mass), np.zeros(len(found.t))
    if len(having := np.flatnonzero(piles.layout.sizes)):
        own, at = layout.take(having)
        bins = piles.along(smoother.axis).take(having).as_moments()
        share = own.repeat((piles.total / sketch.total)[having])
        added[at] = share * density(smoother.take(having), bins, found.t[at], own.curve)
    shares = piles.weight / piles.layout.repeat(sketch.total)
    return piles.layout.split(records({"x": piles.x, "share": shares})), added


def _curves(spec: KernelSpec, found: Summed, points: Points, facts: dict[str, Any]) -> CurveSet:
    sketch, choices, grids = found.sketch, found.choices, found.choices.grids
    low, high = grids.ends
    outside = sketch.share_outside(low, high)
    if spec.period:  # the grid may cover the end of one cycle and the start of the next
        shifted = sketch.share_outside(low % spec.period, high - low + low % spec.period)
        wrapped = sketch.share_outside(0 * low, high - low + low % spec.period - spec.period)
        outside = np.maximum(shifted + wrapped - 1, 0)
    common = found.curves.names(spec) | {
        "bandwidth": choices.smoother.bandwidth,
        "scale": np.where(choices.smoother.axis.is_log, "log", "linear"),
        "rows": found.curves.rows,
        "few_rows": sketch.size < FEW_ROWS,
        "left_out": records(found.curves.left_out),
        "outside": outside,
        "is_time": choices.is_time & (spec.period is None),
        "is_clock": choices.is_time & (spec.period is not None),
        "moved": np.zeros(len(sketch), bool),
    }
    return CurveSet(records(common | facts), grids.layout, {"x": grids.x} | points, sketch)
