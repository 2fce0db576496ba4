"""Plots of a regression's errors on the test rows."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from emberfit.models.classification import Classifier
from emberfit.models.risk import RiskReport
from emberfit.report.plots import (
    BLUE,
    EMBER,
    HALF,
    INK,
    SMALL,
    axis_unit,
    plot,
    share_tick,
    shorten,
)
from emberfit.spec.regression import RegressionSpec

_BAND_ROWS = 20
_DOTS: dict[str, Any] = {"s": 9, "color": BLUE, "linewidths": 0, "rasterized": True}
_GUIDE: dict[str, Any] = {"color": INK, "linewidth": 1, "linestyle": "--"}
_ERROR = "Predicted − actual"


def error_plots(points: pd.DataFrame, spec: RegressionSpec) -> dict[str, Markup]:
    unit, suffix = axis_unit(points)
    points, target = points / unit, shorten(spec.target) + suffix
    versus = partial(_draw_against_actual, points, target, suffix)
    residuals = partial(_draw_residuals, points, target, suffix)
    errors = partial(_draw_errors, points, suffix)
    coverage = partial(_draw_coverage, points, spec.evaluate.level, target)
    return {
        "against_actual": plot(versus, "Predicted against actual values", HALF),
        "residuals": plot(residuals, "Errors against predictions, with the interval", HALF),
        "errors": plot(errors, "A histogram of the errors", HALF),
        "coverage": plot(coverage, "The intervals' coverage by prediction", HALF),
    }


def probability_plots(classifier: Classifier) -> dict[str, Markup]:
    def trade_off(axes: Axes) -> None:
        rows = pd.DataFrame(classifier["thresholds"], dtype=float)
        for measure in ("precision", "recall"):
            axes.plot(rows.threshold, rows[measure], "o-", markersize=3, label=measure.title())
        axes.set(xlabel="Threshold", xlim=(0, 1), ylim=(0, 1.03))

    return {
        "calibration": _calibration(classifier),
        "trade_off": plot(trade_off, "Precision and recall against the threshold", HALF),
    }


def risk_plots(risk: RiskReport) -> dict[str, Markup]:
    def alarms(axes: Axes) -> None:
        rows = pd.DataFrame(risk["alarms"])
        axes.plot(rows.flagged, rows.caught, "o-", color=BLUE, markersize=4)
        for at in rows.iloc[[0, 3, 7, -1]].drop_duplicates(["flagged", "caught"]).itertuples():
            place: dict[str, Any] = {"xytext": (4, -11), "textcoords": "offset points"}
            axes.annotate(f"{at.threshold:.0%}", (at.flagged, at.caught), **place)
        axes.axhline(risk["failures"], label="All failures", **_GUIDE)
        axes.set(xlabel="Lives flagged", ylabel="Failures caught", xlim=(0, None), ylim=(0, None))
        axes.locator_params(integer=True)

    caught = plot(alarms, "Failures caught against lives flagged", HALF)
    return {"calibration": _calibration(risk), "alarms": caught}


def unit_curve(curve: Mapping[str, Any], spec: RegressionSpec, dated: bool) -> Markup:
    def draw(axes: Axes) -> None:
        rows = pd.DataFrame({key: curve[key] for key in curve if key != "unit"}, dtype=float)
        time = pd.to_datetime(rows.time, unit="D") if dated else rows.time.copy()
        unit, suffix = axis_unit(rows.drop(columns="time"))
        rows /= unit
        axes.fill_between(time, rows.lower, rows.upper, color=EMBER, alpha=0.16, linewidth=0)
        marker = "o" if len(rows) == 1 else ""
        axes.plot(time, rows.actual, marker=marker, color=INK, linewidth=1.2)
        axes.plot(time, rows.prediction, marker=marker, color=EMBER, linewidth=1.4)
        axes.set_title(shorten(f"{spec.data.unit} {curve['unit']}") + suffix)
        if dated:
            days = AutoDateLocator(minticks=2, maxticks=5)
            axes.xaxis.set(major_locator=days, major_formatter=ConciseDateFormatter(days))
        if spec.data.life:
            axes.set_ylim(0, 1.06 * spec.cap if spec.cap else None)

    return plot(draw, f"Actual and predicted values of unit {curve['unit']}", SMALL)


def _calibration(bands: Classifier | RiskReport) -> Markup:
    def draw(axes: Axes) -> None:
        axes.plot(bands["predicted"], bands["observed"], "o-", color=BLUE, markersize=4)
        axes.axline((0, 0), slope=1, **_GUIDE)
        axes.set(xlabel="Predicted probability", ylabel="Share that came true")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(share_tick)

    return plot(draw, "Observed shares against predicted probabilities", HALF)


def _draw_against_actual(points: pd.DataFrame, target: str, suffix: str, axes: Axes) -> None:
    axes.scatter(points.actual, points.prediction, alpha=_alpha(points), **_DOTS)
    axes.axline((points.actual.median(),) * 2, slope=1, **_GUIDE)
    axes.set(xlabel=f"Actual {target}", ylabel=f"Predicted{suffix}")


def _draw_residuals(points: pd.DataFrame, target: str, suffix: str, axes: Axes) -> None:
    ordered = points.sort_values("prediction")
    x = ordered.prediction
    axes.scatter(x, x - ordered.actual, alpha=_alpha(points), **_DOTS)
    band = ordered.iloc[np.unique(np.linspace(0, len(ordered) - 1, 300).astype(int))]
    for edge in (band.lower, band.upper):
        axes.plot(band.prediction, band.prediction - edge, color=EMBER, linewidth=1.2)
    axes.axhline(0, **_GUIDE)
    axes.set(xlabel=f"Predicted {target}", ylabel=_ERROR + suffix)


def _draw_errors(points: pd.DataFrame, suffix: str, axes: Axes) -> None:
    bins = int(np.clip(np.sqrt(len(points)), 5, 50))
    counts, edges = np.histogram((points.prediction - points.actual).dropna(), bins)
    axes.stairs(counts, edges, fill=True, color=BLUE, alpha=0.75)
    axes.axvline(0, **_GUIDE)
    axes.set(xlabel=_ERROR + suffix, ylabel="Rows")


def _draw_coverage(points: pd.DataFrame, level: float, target: str, axes: Axes) -> None:
    """Overall coverage can hide a range of predictions in which the intervals are too narrow."""
    # Equal widths, since most rows may crowd at one end; sparse bands are left out.
    x = points.prediction.clip(*points.prediction.quantile([0.02, 0.98]))
    edges, step = np.linspace(x.min(), x.max(), np.clip(len(x) // 50, 1, 8) + 1, retstep=True)
    inside = points.actual.between(points.lower, points.upper)
    bands = inside.groupby(np.digitize(x, edges[1:-1])).agg(["mean", "size"])
    bands = bands[bands["size"] >= min(_BAND_ROWS, bands["size"].max())]
    middles, width = edges[bands.index] + step / 2, 0.9 * step or 1
    bars = axes.bar(middles, bands["mean"], width, color=BLUE, alpha=0.3)
    axes.bar_label(bars, fmt="{:.0%}", label_type="center")
    axes.axhline(level, label=f"The aim, {level:.0%}", **_GUIDE)
    axes.set(xlabel=f"Predicted {target}", ylabel="Rows inside their interval", ylim=(0, 1))
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.grid(False, axis="x")


def _alpha(points: pd.DataFrame) -> float:
    return 0.3 if len(points) > 500 else 0.7
