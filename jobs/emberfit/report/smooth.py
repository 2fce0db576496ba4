"""The report of a kernel regression run."""

from functools import partial
from typing import cast

import numpy as np
from matplotlib.axes import Axes

from emberfit.kernels.curve import Curve
from emberfit.report import plots
from emberfit.report.curves import position, render_curves, shows_truth, to_within
from emberfit.report.page import Page
from emberfit.results.curves import CurvesResult
from emberfit.spec.kernels import SmoothSpec

_FITS = ("Nadaraya-Watson", "Local linear")
_DOTS = 400


def render(page: Page, result: CurvesResult, curves: list[Curve]) -> str:
    spec = cast(SmoothSpec, page.spec)
    return render_curves(
        page,
        result,
        curves,
        partial(_draw, spec),
        lambda curve: (spec.x, curve.column),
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
        "low": to_within(y[low], spread),
        "high": to_within(y[high], spread),
        "low_at": position(curve, x[low]),
        "high_at": position(curve, x[high]),
    }


def _explained(curve: Curve) -> float | None:
    """R² of the curve over the rows on its grid."""
    y = curve.points["y"] / curve.sketch.y_unit
    fitted = np.interp(curve.sketch.x, curve.points["x"], y, np.nan, np.nan)
    covered = np.isfinite(fitted)
    sketch = curve.sketch.only(covered)
    if not (covered.any() and sketch.y_deviation):
        return None
    error = sketch.scatter.sum() + sketch.weight @ (sketch.y - fitted[covered]) ** 2
    return 1 - error / sketch.total / sketch.y_deviation**2


def _draw(spec: SmoothSpec, curve: Curve, unit: float, axes: Axes) -> None:
    x, other = curve.points["x"], 1 - spec.degree
    points = {name: values / unit for name, values in curve.points.items() if name != "x"}
    axes.plot(*_binned(curve, unit), ".", color="#9aa2ad", markersize=4, label="Binned means")
    axes.plot(x, points["y"], color=plots.EMBER, zorder=4, label=_FITS[spec.degree])
    # Where rows are few, the band and the other fit can swing far: they do not set the view.
    axes.set_ylim(axes.get_ylim())
    axes.plot(x, points[f"degree_{other}"], color=plots.BLUE, linewidth=1.2, label=_FITS[other])
    band = points["lower"], points["upper"]
    named = f"{100 * spec.level:g}% band"
    axes.fill_between(x, *band, color=plots.EMBER, alpha=0.2, linewidth=0, label=named)
    if spec.truth and shows_truth(spec):
        fine = np.linspace(x[0], x[-1], 512)
        true = spec.truth.amplitude / unit * np.sin(fine / spec.truth.scale)
        axes.plot(fine, true, color=plots.INK, linestyle="--", linewidth=1.1, label="True curve")


def _binned(curve: Curve, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """Mean x and y in even bins over the grid."""
    start, stop = curve.points["x"][[0, -1]]
    sketch = curve.sketch.only((curve.sketch.x >= start) & (curve.sketch.x <= stop))
    _, at = np.unique(np.digitize(sketch.x, np.linspace(start, stop, _DOTS)), return_inverse=True)
    weight = np.bincount(at, sketch.weight)
    x, y = (np.bincount(at, sketch.weight * values) / weight for values in (sketch.x, sketch.y))
    return x, y * (curve.sketch.y_unit / unit)
