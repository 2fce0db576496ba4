"""The report of a density or smooth run."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup
from upath import UPath

from emberfit.kernels.axis import Axis
from emberfit.kernels.compare import is_past
from emberfit.kernels.curve import (
    SURFACES,
    Curve,
    CurveSet,
    CurvesResult,
    Facts,
    label,
    load_curves,
)
from emberfit.kernels.estimate import FEW_ROWS
from emberfit.kernels.shapes import KERNELS
from emberfit.report import wording
from emberfit.report.curve_charts import ColumnCharts, contours, title
from emberfit.report.page import Page
from emberfit.spec.kernels import KernelSpec
from emberfit.storage.files import read_json

MAX_DRAWN, MAX_LISTED, _MOST_OVERLAYS = 12, 100, 4


def render(page: Page, spec: KernelSpec, result: CurvesResult, folder: UPath) -> str:
    """`folder` holds the result's points."""
    curves, facts = load_curves(folder, result.curves), result.curves
    order = wording.by_interest(facts, spec.compare.threshold)
    drawn = [curves[at] for at in order[:MAX_DRAWN]]
    by_column: dict[str, list[Curve]] = {}
    for curve in drawn:
        by_column.setdefault(curve.facts["column"], []).append(curve)
    charts = {name: ColumnCharts(spec, own, len(facts) == 1) for name, own in by_column.items()}
    first = list(charts.values())[:_MOST_OVERLAYS]

    def featured(key: str, draw: Callable[[ColumnCharts, Any], list[Markup]]) -> list[Markup]:
        pairs = [(facts[each["curve"]], each[key]) for each in result.featured if each[key]]
        own = {name: [pair for pair in pairs if pair[0]["column"] == name] for name in charts}
        return [svg for name in charts if own[name] for svg in draw(charts[name], own[name])]

    surfaces = read_json(folder / SURFACES) if result.has_surfaces else []
    surfaces = sorted(surfaces, key=lambda surface: -surface["rows"])[:MAX_DRAWN]
    dated = {own["column"] for own in facts if own["is_time"]}
    return page.render(
        f"{spec.kind}.html",
        result=result,
        curves=facts,
        listed=[curves[at] for at in (order[:MAX_LISTED] if order[MAX_LISTED:] else sorted(order))],
        alerts=[facts[at] for at in order if is_past(facts[at], spec.compare.threshold)],
        moved=[facts[at] for at in order if facts[at]["moved"]],
        compared=[facts[at] for at in order if "distance" in facts[at]],
        coarse=_coarse(spec, curves),
        few=[own for own in facts if own["few_rows"]],
        few_rows=FEW_ROWS,
        several=sum(len(own.get("modes", ())) > 1 for own in facts),
        has_masses=any(own.get("masses") for own in facts),
        has_log=any(own["scale"] == "log" for own in facts),
        reasons=[
            reason
            for reason in facts[0]["left_out"]
            if reason == "missing" or any(own["left_out"][reason] for own in facts)
        ],
        overlays=[own.overlay() for own in first if own.curves[1:]],
        plots=[charts[curve.facts["column"]].estimate(curve) for curve in drawn],
        cumulative=[own.cumulative() for own in first if spec.kind == "density"],
        contours=contours(spec, surfaces, dated) if surfaces else [],
        comparisons=featured("compared", ColumnCharts.comparisons),
        histories=featured("history", ColumnCharts.histories),
        label=partial(label, by=spec.by),
        title=partial(title, spec),
        movement=partial(wording.movement, spec),
        change=partial(wording.curve_change, spec),
        words=wording,
        extremes=_extremes,
        explained=_explained,
    )


def _extremes(curve: Curve) -> dict[str, str] | None:
    x, y = curve.points["x"], curve.points["y"]
    if np.isnan(y).all():
        return None
    low, high = np.nanargmin(y), np.nanargmax(y)
    spread = float(y[high]) - float(y[low])
    return {
        "low": wording.to_within(y[low], spread),
        "high": wording.to_within(y[high], spread),
        "low_at": wording.position(curve.facts, x[low]),
        "high_at": wording.position(curve.facts, x[high]),
    }


def _explained(curve: Curve) -> float | None:
    """R² of the curve over the rows on its grid."""
    y = curve.points["y"] / curve.sketch.y_unit
    fitted = np.interp(curve.sketch.x, curve.points["x"], y, np.nan, np.nan)
    covered = np.isfinite(fitted)
    sketch = curve.sketch.only(covered)
    if not (covered.any() and (deviation := sketch.y_deviation[0])):
        return None
    error = sketch.scatter.sum() + sketch.weight @ (sketch.y - fitted[covered]) ** 2
    return 1 - error / sketch.total[0] / deviation**2


def _coarse(spec: KernelSpec, curves: CurveSet) -> list[Facts]:
    """Those for which the line through the grid's points could miss a peak."""
    layout, axis = curves.layout, Axis(np.array([own["scale"] == "log" for own in curves.facts]))
    width = np.ptp(axis.forward(curves.points["x"][[layout.first, layout.last]]), axis=0)
    deviation = (
        np.array([own["bandwidth"] for own in curves.facts]) / KERNELS[spec.kernel].per_gaussian
    )
    return [curves.facts[at] for at in np.flatnonzero(width > 2 * deviation * (layout.sizes - 1))]
