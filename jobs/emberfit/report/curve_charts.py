"""The charts of a density or smooth run. All charts of one column share their scales."""

import math
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
from markupsafe import Markup

from emberfit.kernels.axis import Axis
from emberfit.kernels.curve import Curve, Facts, Points
from emberfit.report.chart import HALF, WIDE, Chart, ChartAxis
from emberfit.report.plots import BLUE, EMBER, GREEN, GREY, INK, PALETTE
from emberfit.report.wording import quantile_name, share_at
from emberfit.spec.data import is_simulated
from emberfit.spec.kernels import DensitySpec, KernelSpec, SmoothSpec

_FITS = ("Nadaraya-Watson", "Local linear")
_DOTS, _DOT = 300, "#9aa2ad"
_DASHED: dict[str, Any] = {"stroke_dasharray": "5 5", "stroke_width": 1.4}
_FOLLOWED = {"0.99": PALETTE[3], "0.95": BLUE, "0.5": INK, "0.05": GREEN}
_CONTOURS = {0.95: "#f3b48f", 0.8: "#ea8a52", 0.5: EMBER, 0.2: "#8c2a04"}


def group_name(facts: Facts) -> str:
    return "(missing)" if facts["group"] is None else str(facts["group"])


def title(spec: KernelSpec, facts: Facts) -> str:
    """As short as tells the run's curves apart."""
    if not spec.by:
        return facts["column"]
    return group_name(facts) + f": {facts['column']}" * (len(spec.measured()) > 1)


@dataclass(frozen=True)
class ColumnCharts:
    spec: KernelSpec
    curves: list[Curve]
    """Those of one column that are drawn."""
    is_alone: bool
    """Whether the run has no other curve."""

    def estimate(self, curve: Curve) -> Markup:
        chart = self._chart(curve.facts, self._x, self._y)
        if isinstance(self.spec, SmoothSpec):
            _draw_fit(chart, self.spec, curve)
        elif isinstance(self.spec, DensitySpec):
            _draw_density(chart, self.spec, curve)
        return chart.svg(title(self.spec, curve.facts))

    def overlay(self) -> Markup:
        name = f"{self.curves[0].facts['column']} by {self.spec.by}"
        chart = Chart(self._x, self._y_around(list(map(self._heights, self.curves))), WIDE, name)
        for curve, colour in zip(self.curves, PALETTE, strict=False):
            style = _DASHED if curve.facts["few_rows"] else {}
            chart.line(
                curve.points["x"], self._heights(curve), colour, group_name(curve.facts), **style
            )
        return chart.svg(name)

    def cumulative(self) -> Markup:
        name = f"Cumulative share of {self.curves[0].facts['column']}"
        chart = Chart(
            self._x, ChartAxis("Share at or below", 0, 1.02, "percent"), (WIDE[0], 250), name
        )
        for curve, colour in zip(self.curves, PALETTE, strict=False):
            label = group_name(curve.facts) if self.spec.by else ""
            chart.line(curve.points["x"], curve.points["cumulative"], colour, label)
        for row, each in enumerate(self.curves[0].facts.get("above", ())):
            words = "" if self.curves[1:] else share_at(self.curves[0].facts, each, "above")
            chart.flag(each["x"], words, BLUE, row + 3)
        return chart.svg(name)

    def comparisons(self, compared: list[tuple[Facts, Points]]) -> list[Markup]:
        lines = [
            (points["x"], *(self._drawn(points["x"], points[name]) for name in ("y", "reference")))
            for _, points in compared
        ]
        across = ChartAxis.around(self._x.name, [x for x, _, _ in lines], self._x.kind)
        up = self._y_around([heights for line in lines for heights in line[1:]])
        charts = []
        for (facts, _), (x, y, reference) in zip(compared, lines, strict=True):
            chart = self._chart(facts, across, up)
            chart.area(x, y, reference, GREY, "", 0.4)
            chart.line(x, y, EMBER, "This run")
            chart.line(x, reference, BLUE, "Reference", **_DASHED)
            charts.append(chart.svg(f"{title(self.spec, facts)}, now and in the reference"))
        return charts

    def histories(self, followed: list[tuple[Facts, list[dict[str, Any]]]]) -> list[Markup]:
        runs = [run for _, history in followed for run in history]
        if is_fit := isinstance(self.spec, SmoothSpec):
            across = ChartAxis.around(self._x.name, [run["x"] for run in runs], self._x.kind)
            up = self._y_around([run["y"] for run in runs])
        else:
            across = ChartAxis.around(
                "Time of the run (UTC)", [list(map(_day, runs))], "date", 0.03
            )
            values = [run["quantiles"][share] for run in runs for share in _FOLLOWED]
            up = ChartAxis.around(self._x.name, values, self._x.kind, 0.06)
        charts = []
        for facts, history in followed:
            chart = self._chart(facts, across, up)
            (_draw_earlier_fits if is_fit else _draw_earlier_quantiles)(chart, history)
            charts.append(chart.svg(f"{title(self.spec, facts)} over {len(history)} runs"))
        return charts

    def _chart(self, facts: Facts, x: ChartAxis, y: ChartAxis) -> Chart:
        if self.is_alone:
            return Chart(x, y, WIDE)
        note = f" (only {facts['rows']:,} rows)" * facts["few_rows"]
        return Chart(x, y, HALF, title(self.spec, facts)[:36] + note)

    @cached_property
    def _x(self) -> ChartAxis:
        facts = self.curves[0].facts
        name = self.spec.x if isinstance(self.spec, SmoothSpec) else facts["column"]
        kind = "date" if facts["is_time"] else "clock" if facts["is_clock"] else facts["scale"]
        if kind == "clock":
            cycles = {1.0: "time of day (UTC)", 7.0: "days since Monday began (UTC)"}
            name += ": " + cycles.get(self.spec.period or 0, "days into the cycle")
        return ChartAxis.around(name, [curve.points["x"] for curve in self.curves], kind)

    @cached_property
    def _y(self) -> ChartAxis:
        """A band or the other fit can swing far where rows are few, so they do not set the view."""
        values = list(map(self._heights, self.curves))
        for curve in self.curves:
            if isinstance(self.spec, SmoothSpec):
                values += [y for name, y in curve.points.items() if name.startswith("quantile")]
                if len(means := _binned_means(curve)[1]):
                    values.append(np.quantile(means, [0.02, 0.98], method="nearest"))
            else:
                values.append(np.minimum(_histogram(curve)[1], 1.3 * self._heights(curve).max()))
        return self._y_around(values)

    def _y_around(self, values: list[Any]) -> ChartAxis:
        if isinstance(self.spec, SmoothSpec):
            return ChartAxis.around(self.curves[0].facts["column"], values, margin=0.05)
        name = "Share per tenfold step" if self._x.kind == "log" else "Density"
        return ChartAxis.around(name, [0, *values], margin=0.05)

    def _heights(self, curve: Curve) -> np.ndarray:
        return self._drawn(curve.points["x"], curve.points.get("continuous", curve.points["y"]))

    def _drawn(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return y if isinstance(self.spec, SmoothSpec) else _along(self._x, x, y)


def contours(spec: KernelSpec, surfaces: list[dict[str, Any]], dated: set[str]) -> list[Markup]:
    """Each line rings the smallest region that holds its share of the rows."""
    from contourpy import contour_generator

    across, up = (
        ChartAxis.around(name, [each[key] for each in surfaces], "date" if name in dated else kind)
        for name, key, kind in zip(spec.measured(), "xy", surfaces[0]["scales"], strict=True)
    )
    charts = []
    for surface in surfaces:
        name = group_name(surface) if spec.by else ""
        chart = Chart(across, up, (HALF[0], 360) if surfaces[1:] else (WIDE[0], 520), name)
        x, y, density = (np.array(surface[key], float) for key in ("x", "y", "density"))
        heights = _along(up, y, _along(across, x[:, None], density))
        order = np.argsort(-heights, axis=None)
        held = np.cumsum((density * np.outer(np.gradient(x), np.gradient(y))).flat[order])
        rings = contour_generator(x, y, heights.T, line_type="ChunkCombinedNan")
        for share, colour in _CONTOURS.items():
            level = heights.flat[order[np.searchsorted(held, share * held[-1]) % len(held)]]
            if (points := rings.lines(level)[0][0]) is not None:
                chart.line(
                    np.asarray(points)[:, 0],
                    np.asarray(points)[:, 1],
                    colour,
                    f"{share:.0%} of rows",
                )
        charts.append(chart.svg(f"{' and '.join(spec.measured())} together {name}"))
    return charts


def _along(scale: ChartAxis, x: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Heights whose areas are shares on this scale."""
    return np.multiply(density, x) * math.log(10) if scale.kind == "log" else density


def _draw_density(chart: Chart, spec: DensitySpec, curve: Curve) -> None:
    x, facts = curve.points["x"], curve.facts
    y = _along(chart.x, x, curve.points.get("continuous", curve.points["y"]))
    edges, heights = _histogram(curve)
    chart.area(np.repeat(edges, 2)[1:-1], 0, np.repeat(heights, 2), "#dde1e6", "Histogram", 1)
    chart.line(x, y, EMBER, "Estimate", **_DASHED if facts["few_rows"] else {})
    if len(x) < 20:
        chart.dots(x, y, EMBER, size=7)
    for row, mass in enumerate(sorted(facts["masses"], key=lambda mass: -mass["share"])[:5]):
        chart.flag(mass["x"], share_at(facts, mass, "at exactly"), INK, row)
    if spec.truth and is_simulated(spec.data.train):  # real rows have no known curve
        z = (x - spec.truth.mean) / spec.truth.deviation
        true = np.exp(-z * z / 2) / (spec.truth.deviation * math.sqrt(2 * math.pi))
        chart.line(x, _along(chart.x, x, true), INK, "True density", **_DASHED)


def _histogram(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """Edges and heights, without the masses. For rounded data each bar holds as many values."""
    axis, whole = _axis(curve), curve.sketch
    sketch, is_log = whole.only(~whole.is_mass).along(axis), axis.is_log[0]
    start, stop = axis.forward(curve.points["x"][[0, -1]], 0)
    if not (bar := (stop - start) / np.clip(3 * sketch.size[0] ** (1 / 3), 8, 80)):
        return np.array([start, stop]), np.zeros(1)
    if (step := sketch.step[0]) and not is_log:
        bar = step * math.ceil(bar / step)
        anchor = sketch.low[np.argmax(sketch.rows)] - step / 2
        start = anchor + bar * math.floor((start - anchor) / bar)
    edges = start + bar * np.arange(math.ceil((stop - start) / bar - 1e-9) + 1)
    edges[-1] = np.nextafter(max(edges[-1], stop), np.inf)
    edges = np.unique(edges)
    shares = np.diff(sketch.share_below(edges, 0)) * (sketch.total / whole.total)
    return axis.back(edges, 0), shares / np.diff(edges) * (math.log(10) if is_log else 1)


def _draw_fit(chart: Chart, spec: SmoothSpec, curve: Curve) -> None:
    points, x, other = curve.points, curve.points["x"], 1 - spec.degree
    chart.area(x, points["lower"], points["upper"], EMBER, f"{100 * spec.level:g}% band", 0.2)
    chart.dots(*_binned_means(curve), _DOT, "Binned means")
    if not spec.quantiles:
        chart.line(x, points[f"degree_{other}"], BLUE, _FITS[other], stroke_width=1.3)
    for share, colour in zip(spec.quantiles, PALETTE[1:], strict=False):
        name = quantile_name(share).removeprefix("the ")
        chart.line(x, points[f"quantile_{share:g}"], colour, name, stroke_width=1.6)
    name = "Mean" if spec.quantiles else _FITS[spec.degree]
    chart.line(x, points["y"], EMBER, name, **_DASHED if curve.facts["few_rows"] else {})
    if spec.truth and is_simulated(spec.data.train):  # real rows have no known curve
        fine = np.linspace(x[0], x[-1], 512)
        true = spec.truth.amplitude * np.sin(fine / spec.truth.scale)
        chart.line(fine, true, INK, "True curve", **_DASHED)


def _binned_means(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """Mean x and y in even bins over the grid."""
    axis = _axis(curve)
    sketch, (start, stop) = curve.sketch.along(axis), axis.forward(curve.points["x"][[0, -1]], 0)
    sketch = sketch.only((sketch.x >= start) & (sketch.x <= stop))
    _, at = np.unique(
        np.digitize(sketch.x, np.linspace(start, stop, _DOTS)[:-1]), return_inverse=True
    )
    weight = np.bincount(at, sketch.weight)
    x, y = (np.bincount(at, sketch.weight * values) / weight for values in (sketch.x, sketch.y))
    return axis.back(x, 0), y * sketch.y_unit


def _draw_earlier_quantiles(chart: Chart, history: list[dict[str, Any]]) -> None:
    days, moved = np.array(list(map(_day, history))), [bool(run["moved"]) for run in history]
    for day in days[moved]:
        chart.line([day, day], [chart.y.low, chart.y.high], EMBER, "Moved", **_DASHED)
    for share, colour in _FOLLOWED.items():
        values = [run["quantiles"][share] for run in history]
        chart.line(days, values, colour, quantile_name(float(share)).removeprefix("the "))
        chart.dots(days, values, colour, size=5)


def _draw_earlier_fits(chart: Chart, history: list[dict[str, Any]]) -> None:
    for age, run in enumerate(history[:-1], 1):
        opacity = round(0.15 + 0.6 * age / len(history), 2)
        chart.line(
            run["x"], run["y"], BLUE, "Earlier (older is paler)", opacity=opacity, stroke_width=1.2
        )
    chart.line(history[-1]["x"], history[-1]["y"], EMBER, "This run")


def _axis(curve: Curve) -> Axis:
    return Axis(np.array([curve.facts["scale"] == "log"]))


def _day(run: dict[str, Any]) -> float:
    return datetime.fromisoformat(run["time"]).timestamp() / 86_400
