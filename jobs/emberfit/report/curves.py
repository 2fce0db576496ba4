"""The report of a density or smooth run."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from emberfit.kernels.compare import is_past
from emberfit.kernels.curve import Curve, CurvesResult, label
from emberfit.kernels.shapes import KERNELS
from emberfit.report import plots
from emberfit.report.formats import number
from emberfit.report.page import Page
from emberfit.spec.data import is_simulated
from emberfit.spec.kernels import DensitySpec, KernelSpec, SmoothSpec

MAX_DRAWN, MAX_LISTED = 12, 200
_FITS = ("Nadaraya-Watson", "Local linear")
_DOTS = 400
_TRUTH: dict[str, Any] = {"color": plots.INK, "linestyle": "--", "linewidth": 1.1}
_DRAWABLE_DAYS = 500_000
"""Either side of 1970. Matplotlib's dates end at the years 1 and 9999."""

Draw = Callable[[Curve, float, Axes], None]
"""Draws a curve, with y divided by the unit."""


def render(page: Page, spec: KernelSpec, result: CurvesResult, curves: list[Curve]) -> str:
    ranked = sorted(curves, key=lambda curve: -curve.facts["rows"])
    compared = sorted((curve for curve in curves if curve.compared), key=_distance, reverse=True)
    title, plot = partial(_title, spec), partial(_plot, spec, titled=len(curves) > 1)
    estimate: Any = _draw_fit if isinstance(spec, SmoothSpec) else _draw_density

    def plot_each(chosen: list[Curve], draw: Draw) -> list[Markup]:
        size = plots.WIDE if len(chosen) == 1 else plots.HALF
        return [plot([curve], draw, title(curve), size) for curve in chosen]

    return page.render(
        f"{spec.kind}.html",
        result=result,
        curves=curves,
        listed=(curves if len(curves) <= MAX_LISTED else ranked[:MAX_LISTED]),
        moved=[curve for curve in curves if is_past(curve.facts, spec.compare.threshold)],
        compared=compared[:MAX_LISTED],
        coarse=[curve for curve in curves if _is_coarse(curve, spec)],
        overlays=[
            plot(group, _draw_group, f"{name} by {spec.by}", plots.WIDE)
            for name, group in _by_column(ranked).items()
        ],
        plots=plot_each(ranked[:MAX_DRAWN], partial(estimate, spec)),
        comparisons=plot_each(compared[:4], _draw_comparison),
        label=partial(label, by=spec.by),
        title=title,
        position=_position,
        width=_width,
        extremes=_extremes,
        explained=_explained,
    )


def _title(spec: KernelSpec, curve: Curve) -> str:
    """As short as tells the run's curves apart."""
    if not spec.by:
        return curve.column
    return _group(curve) if len(spec.measured()) == 1 else f"{_group(curve)}: {curve.column}"


def _group(curve: Curve) -> str:
    return "(missing)" if curve.group is None else str(curve.group)


def _position(curve: Curve, x: float) -> str:
    """A value of x, as a date if it is one."""
    if curve.facts["is_time"]:
        day, _, time = str(np.datetime64(round(x * 86_400), "s")).partition("T")
        return day if curve.bandwidth >= 1 else f"{day} {time}"
    return _to_within(x, curve.bandwidth)


def _to_within(value: float, scale: float) -> str:
    """A number with enough digits to show a change of a tenth of the scale, even near 1e9."""
    needed = 1 + math.ceil(math.log10(min(abs(value) / scale, 1e15) + 1)) if scale else 0
    return number(value, min(max(needed, 4), 15))


def _width(curve: Curve, distance: float) -> str:
    """A distance along x."""
    if not curve.facts["is_time"]:
        return number(distance)
    units = {"days": 1, "hours": 24, "minutes": 1440, "seconds": 86_400}
    unit = next((name for name, per_day in units.items() if distance * per_day >= 2), "seconds")
    return f"{number(distance * units[unit], 3)} {unit}"


def _extremes(curve: Curve) -> dict[str, str] | None:
    x, y = curve.points["x"], curve.points["y"]
    if np.isnan(y).all():
        return None
    low, high = np.nanargmin(y), np.nanargmax(y)
    spread = float(y[high]) - float(y[low])
    return {
        "low": _to_within(y[low], spread),
        "high": _to_within(y[high], spread),
        "low_at": _position(curve, x[low]),
        "high_at": _position(curve, x[high]),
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


def _distance(curve: Curve) -> float:
    return math.inf if curve.facts["distance"] is None else curve.facts["distance"]


def _is_coarse(curve: Curve, spec: KernelSpec) -> bool:
    """Whether the line through the grid's points could miss a peak."""
    gaps = np.diff(curve.points["x"])
    deviation = curve.bandwidth / KERNELS[spec.kernel].per_gaussian
    return bool(len(gaps) and np.median(gaps) > 2 * deviation)


def _by_column(ranked: list[Curve]) -> dict[str, list[Curve]]:
    """The largest groups of the first few columns that have several."""
    groups: dict[str, list[Curve]] = {}
    for curve in ranked:
        groups.setdefault(curve.column, []).append(curve)
    several = [(name, each[: len(plots.PALETTE)]) for name, each in groups.items() if each[1:]]
    return dict(several[:4])


def _plot(
    spec: KernelSpec, curves: list[Curve], draw: Draw, title: str, size: Any, titled: bool
) -> Markup:
    """Curves of one column, on the same axes."""
    heights = [curve.points["y"] for curve in curves]
    heights += [curve.compared["reference"] for curve in curves if curve.compared]
    column, (unit, suffix) = curves[0].column, plots.axis_unit(np.concatenate(heights))
    x, y = (spec.x, column) if isinstance(spec, SmoothSpec) else (column, "Density")

    def draw_all(axes: Axes) -> None:
        for curve in curves:
            draw(curve, unit, axes)
        axes.set(xlabel=plots.shorten(x), ylabel=plots.shorten(y) + suffix)
        if titled:
            axes.set_title(plots.shorten(title, round(9 * size[0])))
        if curves[0].facts["is_time"]:
            _show_dates(axes)

    return plots.plot(draw_all, title, size)


def _show_dates(axes: Axes) -> None:
    if max(map(abs, axes.get_xlim())) < _DRAWABLE_DAYS:
        axes.xaxis_date()  # matplotlib also counts days since 1970
    else:
        axes.set_xlabel(f"{axes.get_xlabel()}, in days since 1970")


def _draw_group(curve: Curve, unit: float, axes: Axes) -> None:
    axes.plot(curve.points["x"], curve.points["y"] / unit, label=plots.shorten(_group(curve), 20))


def _draw_comparison(curve: Curve, unit: float, axes: Axes) -> None:
    x = curve.compared["x"]
    y, reference = (curve.compared[name] / unit for name in ("y", "reference"))
    axes.fill_between(x, y, reference, color=plots.GREY, alpha=0.4, linewidth=0)
    axes.plot(x, y, color=plots.EMBER, label="This run")
    axes.plot(x, reference, color=plots.BLUE, linestyle="--", label="Reference")


def _draw_density(spec: DensitySpec, curve: Curve, unit: float, axes: Axes) -> None:
    x, y = curve.points["x"], curve.points["y"] / unit
    if x[-1] > x[0]:
        edges = _edges(curve)
        heights = np.diff(curve.sketch.share_below(edges)) / np.diff(edges) / unit
        axes.stairs(heights, edges, fill=True, color="#dde1e6", label="Histogram")
    axes.plot(x, y, color=plots.EMBER, marker="o" if len(x) < 20 else "", label="Estimate")
    if spec.truth and is_simulated(spec.data.train):  # real rows have no known curve
        z = (x - spec.truth.mean) / spec.truth.deviation
        true = np.exp(-z * z / 2) / (spec.truth.deviation * math.sqrt(2 * math.pi))
        axes.plot(x, true / unit, label="True density", **_TRUTH)
    axes.set_ylim(bottom=0)


def _edges(curve: Curve) -> np.ndarray:
    """Bars over the grid. For rounded data each holds equally many possible values."""
    sketch, (start, stop) = curve.sketch, curve.points["x"][[0, -1]]
    bar = (stop - start) / np.clip(3 * sketch.size ** (1 / 3), 8, 80)
    if sketch.step:
        bar = sketch.step * math.ceil(bar / sketch.step)
        anchor = sketch.low[np.argmax(sketch.rows)] - sketch.step / 2
        start = anchor + bar * math.floor((start - anchor) / bar)
    edges = start + bar * np.arange(math.ceil((stop - start) / bar - 1e-9) + 1)
    edges[-1] = np.nextafter(max(edges[-1], stop), np.inf)
    return np.unique(edges)


def _draw_fit(spec: SmoothSpec, curve: Curve, unit: float, axes: Axes) -> None:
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
    if spec.truth and is_simulated(spec.data.train):  # real rows have no known curve
        fine = np.linspace(x[0], x[-1], 512)
        true = spec.truth.amplitude / unit * np.sin(fine / spec.truth.scale)
        axes.plot(fine, true, label="True curve", **_TRUTH)


def _binned(curve: Curve, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """Mean x and y in even bins over the grid."""
    start, stop = curve.points["x"][[0, -1]]
    sketch = curve.sketch.only((curve.sketch.x >= start) & (curve.sketch.x <= stop))
    _, at = np.unique(np.digitize(sketch.x, np.linspace(start, stop, _DOTS)), return_inverse=True)
    weight = np.bincount(at, sketch.weight)
    x, y = (np.bincount(at, sketch.weight * values) / weight for values in (sketch.x, sketch.y))
    return x, y * (curve.sketch.y_unit / unit)
