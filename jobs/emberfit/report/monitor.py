"""The report of a monitor run, and the charts that the model's page shares with it."""

from typing import Any

import numpy as np
from markupsafe import Markup

from emberfit.monitoring.findings import Finding
from emberfit.report import live
from emberfit.report.chart import HALF, Chart, ChartAxis
from emberfit.report.page import Page
from emberfit.report.plots import BLUE, EMBER, INK
from emberfit.results.monitor import MonitorResult

_OTHERS = "#8b939d"


def render(page: Page, result: MonitorResult) -> str:
    return page.render("monitor.html", **values(result))


def values(result: MonitorResult) -> dict[str, Any]:
    """What the macros of `live.html` need."""
    charts = {found.output: _charts(result, found) for found in result.live}
    return {"result": result, "live": live, "charts": charts}


def _charts(result: MonitorResult, found: Finding) -> list[Markup]:
    """A single period makes no chart."""
    if len({own.start for own in found.periods}) < 2:
        return []
    error = [(0, own.error_limit) for own in found.periods]
    bias = [own.bias_limits for own in found.periods]
    charts = [
        _chart(result, found, "error", found.title[0].upper() + found.title[1:], error),
        _chart(result, found, "bias", "Bias: predicted minus true", bias),
    ]
    if found.promised.coverage is not None:
        charts.append(_chart(result, found, "coverage", "Coverage of the intervals", []))
    return charts


def _chart(result: MonitorResult, found: Finding, name: str, title: str, limits: Any) -> Markup:
    periods, promised = found.periods, getattr(found.promised, name)
    x, y = np.array([(own.start, getattr(own, name)) for own in periods], float).T
    is_judged = np.array([own.version == result.model_version for own in periods])
    is_past = np.array([name in own.past for own in periods])
    band = np.array(limits, float).reshape(-1, 2)
    band[~np.isfinite(band)] = np.nan
    is_share = name == "coverage" or (name == "bias" and found.relative)
    chart = Chart(
        ChartAxis.around(
            result.period.capitalize(), [x], "date" if result.is_dated else "linear", 0.03
        ),
        ChartAxis.around("", [y, band, promised], "percent" if is_share else "linear", 0.08),
        HALF,
        title,
    )
    if len(band) and is_judged.any():
        low, high = band[is_judged].T
        chart.area(x[is_judged], low, high, BLUE, "Within limits", 0.12)
    chart.line(x[[0, -1]], [promised] * 2, INK, "Training", stroke_width=1, stroke_dasharray="4 4")
    chart.line(x[is_judged], y[is_judged], BLUE, stroke_width=1.5)
    for rows, colour, label, size in (
        (~is_judged, _OTHERS, "Other versions", 4),
        (is_judged, BLUE, f"Version {result.model_version}", 4),
        (is_past, EMBER, "Past a limit", 9),
    ):
        if rows.any():
            chart.dots(x[rows], y[rows], colour, label, size)
    return chart.svg(f"{title}, in each {result.period}")
