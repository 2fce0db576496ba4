"""The report of a regression run. It reads only the stages' summaries, never the rows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes

from emberfit.models.classification import Classifier
from emberfit.models.importance import Importance
from emberfit.models.objectives import OBJECTIVES
from emberfit.models.risk import RiskReport
from emberfit.report.formats import UNDEFINED
from emberfit.report.page import Page
from emberfit.report.plots import BLUE, EMBER, GREY, HALF, INK, SMALL, axis_unit, plot, shorten
from emberfit.results.regression import EvaluateResult, RankResult, SelectResult, SplitResult
from emberfit.spec.regression import RegressionSpec
from emberfit.storage.result import StageResult

MAX_TABLE_ROWS = 200
BARS = 14
MAX_GRIDS = 12
_BAND_ROWS = 20
_BAR_CHART = (HALF[0], 4.0)
_DOTS: dict[str, Any] = {"s": 9, "color": BLUE, "linewidths": 0, "rasterized": True}
_GUIDE: dict[str, Any] = {"color": INK, "linewidth": 1, "linestyle": "--"}
_DIRECTIONS = {
    "rises": (BLUE, "More raises it"),
    "falls": (EMBER, "More lowers it"),
    "mixed": ("#8b929c", "Either, or a category"),
}

Entry = Mapping[str, Any]


def render(
    page: Page,
    spec: RegressionSpec,
    rank: RankResult,
    select: SelectResult,
    evaluate: EvaluateResult,
    split: SplitResult,
    *others: StageResult,
) -> str:
    """The template has each result under its stage's name."""
    points, classifier = pd.DataFrame(evaluate.points, dtype=float), evaluate.classifier
    time = page.ingest.profiles.get(spec.data.time or "") if page.ingest else None
    dated = bool(time and time.type in ("date", "timestamp"))
    return page.render(
        "regression.html",
        **{result.stage: result for result in (rank, select, evaluate, split, *others)},
        objective=OBJECTIVES[split.loss],
        learned=OBJECTIVES["binary" if split.target.survival else split.loss],
        life_unit="days" if dated else "",
        limit=MAX_TABLE_ROWS,
        points=len(points),
        settings=_settings,
        fixed=_fixed,
        plots={
            "correlations": _correlations(rank.ranking, evaluate.test_correlations),
            "importance": _importance(select.importance),
            "grids": _grids(select.leaderboard, spec),
            **(_probability_plots(classifier) if classifier else _error_plots(points, spec)),
            "risks": {name: _risk_plots(own) for name, own in evaluate.risks.items()},
            "units": [_unit_curve(curve, spec, dated) for curve in evaluate.curves],
        },
    )


def _error_plots(points: pd.DataFrame, spec: RegressionSpec) -> dict[str, Markup]:
    unit, suffix = axis_unit(points)
    points, target = points / unit, shorten(spec.target) + suffix
    versus = partial(_draw_against_actual, points, target, suffix)
    residuals = partial(_draw_residuals, points, target, suffix)
    errors = partial(_draw_errors, points, suffix)
    coverage = partial(_draw_coverage, points, spec.evaluate.level, target)
    return {
        "against_actual": plot(versus, "Predicted against actual values", HALF),
        "residuals": plot(residuals, "Residuals against predictions, with the interval", HALF),
        "errors": plot(errors, "A histogram of the residuals", HALF),
        "coverage": plot(coverage, "The intervals' coverage by prediction", HALF),
    }


def _probability_plots(classifier: Classifier) -> dict[str, Markup]:
    def trade_off(axes: Axes) -> None:
        rows = pd.DataFrame(classifier["thresholds"], dtype=float)
        for measure in ("precision", "recall"):
            axes.plot(rows.threshold, rows[measure], "o-", markersize=3, label=measure.title())
        axes.set(xlabel="Threshold", xlim=(0, 1), ylim=(0, 1.03))

    return {
        "calibration": _calibration(classifier),
        "trade_off": plot(trade_off, "Precision and recall against the threshold", HALF),
    }


def _risk_plots(risk: RiskReport) -> dict[str, Markup]:
    def alarms(axes: Axes) -> None:
        rows = pd.DataFrame(risk["alarms"])
        axes.plot(rows.flagged, rows.caught, "o-", color=BLUE, markersize=4)
        for at in rows.iloc[[0, 3, 7, -1]].drop_duplicates(["flagged", "caught"]).itertuples():
            place: dict[str, Any] = {"xytext": (4, -11), "textcoords": "offset points"}
            axes.annotate(f"{at.threshold:.0%}", (at.flagged, at.caught), **place)
        axes.axhline(risk["failures"], label="All failures", **_GUIDE)
        axes.set(xlabel="Lives flagged", ylabel="Failures caught", xlim=(0, None), ylim=(0, None))

    caught = plot(alarms, "Failures caught against lives flagged", HALF)
    return {"calibration": _calibration(risk), "alarms": caught}


def _calibration(bands: Classifier | RiskReport) -> Markup:
    def draw(axes: Axes) -> None:
        axes.plot(bands["predicted"], bands["observed"], "o-", color=BLUE, markersize=4)
        axes.axline((0, 0), slope=1, **_GUIDE)
        axes.set(xlabel="Predicted probability", ylabel="Share that came true")

    return plot(draw, "Observed shares against predicted probabilities", HALF)


def _fixed(value: float | None) -> str:
    """A correlation or an R², so that a column of them lines up."""
    return UNDEFINED if value is None else f"{value:z,.3f}"


def _settings(params: dict[str, Any]) -> str:
    return ", ".join(f"{name}\N{NO-BREAK SPACE}{_setting(value)}" for name, value in params.items())


def _correlations(ranking: Sequence[Entry], on_test: dict[str, float | None]) -> Markup | None:
    """The strongest positive and negative ones; either kind may fill the other's room."""
    defined = [entry for entry in ranking if entry["pearson"]]
    positive = [entry for entry in defined if entry["pearson"] > 0]
    negative = [entry for entry in defined if entry["pearson"] < 0]
    positive = positive[: max(BARS // 2, BARS - len(negative))]
    shown = positive + negative[: BARS - len(positive)][::-1]

    def draw(axes: Axes) -> None:
        values = [entry["pearson"] for entry in shown]
        colours = [BLUE if value > 0 else EMBER for value in values]
        _bars(axes, [entry["feature"] for entry in shown], values, colours)
        tested = np.array([on_test.get(entry["feature"]) for entry in shown], float)
        axes.scatter(tested, range(len(shown)), 14, INK, zorder=3)
        axes.axvline(0, color=GREY, linewidth=1)
        axes.set_xlabel("Pearson's r with the target")

    return plot(draw, "The strongest correlations", _BAR_CHART) if shown else None


def _importance(columns: list[Importance]) -> Markup | None:
    def draw(axes: Axes) -> None:
        shown = pd.DataFrame(columns[:BARS]).fillna({"direction": "mixed"})
        colours = [_DIRECTIONS[own][0] for own in shown.direction]
        _bars(axes, list(shown.column), list(shown.share), colours)
        for direction in filter(set(shown.direction).__contains__, _DIRECTIONS):
            colour, label = _DIRECTIONS[direction]
            axes.plot([], "s", color=colour, label=label)
        axes.legend(loc="lower right")
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
        axes.set_xlabel("Share of the effect on predictions")

    return plot(draw, "The most important columns", _BAR_CHART) if columns else None


def _grids(leaderboard: Sequence[Entry], spec: RegressionSpec) -> list[Markup]:
    """One plot for each parameter that a family's grid varies, the best family first."""
    tried: dict[tuple[str, str], list[tuple[Any, float | None]]] = {}
    for trial in leaderboard:
        rmse = None if trial["failure"] else trial["score"]
        for name, asked in spec.train.families.get(trial["family"], {}).items():
            # A single value that differs among trials is an outcome, as boosting's rounds are.
            if name in trial["params"] and (len(asked) > 1 or asked == [None]):
                tried.setdefault((trial["family"], name), []).append((trial["params"][name], rmse))
    varied = [
        (key, trials)
        for key, trials in tried.items()
        if len({_setting(value) for value, _ in trials}) > 1 and trials[0][1] is not None
    ]
    return [_grid(*key, trials) for key, trials in varied[:MAX_GRIDS]]


def _setting(value: Any) -> str:
    if value is None:
        return "auto"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _draw_against_actual(points: pd.DataFrame, target: str, suffix: str, axes: Axes) -> None:
    axes.scatter(points.actual, points.prediction, alpha=_alpha(points), **_DOTS)
    axes.axline((points.actual.median(),) * 2, slope=1, **_GUIDE)
    axes.set(xlabel=f"Actual {target}", ylabel=f"Predicted{suffix}")


def _draw_residuals(points: pd.DataFrame, target: str, suffix: str, axes: Axes) -> None:
    ordered = points.sort_values("prediction")
    x = ordered.prediction
    axes.scatter(x, ordered.actual - x, alpha=_alpha(points), **_DOTS)
    band = ordered.iloc[np.unique(np.linspace(0, len(ordered) - 1, 300).astype(int))]
    for edge in (band.lower, band.upper):
        axes.plot(band.prediction, edge - band.prediction, color=EMBER, linewidth=1.2)
    axes.axhline(0, **_GUIDE)
    axes.set(xlabel=f"Predicted {target}", ylabel=f"Actual − predicted{suffix}")


def _draw_errors(points: pd.DataFrame, suffix: str, axes: Axes) -> None:
    bins = int(np.clip(np.sqrt(len(points)), 5, 50))
    counts, edges = np.histogram((points.actual - points.prediction).dropna(), bins)
    axes.stairs(counts, edges, fill=True, color=BLUE, alpha=0.75)
    axes.axvline(0, **_GUIDE)
    axes.set(xlabel=f"Actual − predicted{suffix}", ylabel="Rows")


def _draw_coverage(points: pd.DataFrame, level: float, target: str, axes: Axes) -> None:
    """Overall coverage can hide a range of predictions in which the intervals are too narrow."""
    # Equal widths, since most rows may crowd at one end; sparse bands are left out.
    x = points.prediction.clip(*points.prediction.quantile([0.02, 0.98]))
    bands = int(np.clip(len(points) // 80, 1, 8))
    band = pd.Series(np.digitize(x, np.linspace(x.min(), x.max(), bands + 1)[1:-1]))
    band = band.where(band.map(band.value_counts()) >= min(_BAND_ROWS, len(points)))
    covered = points.actual.between(points.lower, points.upper).groupby(band)
    share, x = covered.mean(), points.prediction.groupby(band).median()
    axes.plot(x, share, "o-", color=BLUE, markersize=4, clip_on=False)
    axes.axhline(level, **_GUIDE)
    axes.set(xlabel=f"Predicted {target}", ylabel="Inside the interval")
    axes.set_ylim(max(0, min(share.min() - 0.05, level - 0.2)), 1)
    axes.yaxis.set_major_formatter("{x:.0%}")


def _unit_curve(curve: Entry, spec: RegressionSpec, dated: bool) -> Markup:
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
        if spec.data.life:
            axes.set_ylim(0, 1.06 * spec.cap if spec.cap else None)

    return plot(draw, f"Actual and predicted values of unit {curve['unit']}", SMALL)


def _grid(family: str, name: str, trials: list[tuple[Any, float | None]]) -> Markup:
    """The trials come best first. Values are evenly spaced, since a grid often holds 0."""
    values = sorted({value for value, _ in trials}, key=lambda v: (isinstance(v, str), v or 0))
    scores = pd.DataFrame([(values.index(v), rmse) for v, rmse in trials], dtype=float)
    unit, suffix = axis_unit(scores[1])
    scores[1] /= unit
    best = scores.groupby(0)[1].min()

    def draw(axes: Axes) -> None:
        axes.plot(best, "o-", color=BLUE, markersize=3.5)
        axes.plot(*scores.iloc[0], "o", color=EMBER, markersize=7)
        axes.set_ylim(axes.get_ylim())  # the line sets the scale, however bad other trials are
        axes.scatter(scores[0], scores[1], 10, GREY)
        step = -(-len(values) // 6)
        axes.set_xticks(range(0, len(values), step), [_tick(v) for v in values[::step]])
        for at in best.index[best.isna()]:
            axes.text(
                at, 0.5, "failed", rotation=90, transform=axes.get_xaxis_transform(), ha="center"
            )
        axes.set(title=f"{family}: {name}{suffix}", xlim=(-0.4, len(values) - 0.6))
        axes.ticklabel_format(axis="y", useOffset=False)

    return plot(draw, f"The error of {family} against {name}", SMALL)


def _tick(value: Any) -> str:
    return f"{value:.2g}" if isinstance(value, float) and abs(value) < 10 else _setting(value)


def _bars(axes: Axes, names: Sequence[str], values: Sequence[float], colour: Any) -> None:
    axes.barh(range(len(names)), values, 0.68, color=colour, alpha=0.85)
    axes.set_yticks(range(len(names)), [shorten(name, 30) for name in names])
    axes.set_ylim(max(len(names), BARS // 2) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(False, axis="y")


def _alpha(points: pd.DataFrame) -> float:
    return 0.3 if len(points) > 500 else 0.7
