"""Plots of what a regression's search found: the features that matter, and the settings."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes

from emberfit.models.importance import Importance
from emberfit.report.formats import setting
from emberfit.report.plots import (
    BLUE,
    EMBER,
    GREY,
    HALF,
    INK,
    SMALL,
    axis_unit,
    plot,
    share_tick,
    shorten,
)
from emberfit.spec.regression import RegressionSpec

BARS = 14
MAX_GRIDS = 12
_DIRECTIONS = {
    "rises": (BLUE, "Raises it"),
    "falls": (EMBER, "Lowers it"),
    "mixed": ("#8b929c", "Either, or a category"),
}

Entry = Mapping[str, Any]


def correlations(ranking: Sequence[Entry], on_test: dict[str, float | None]) -> Markup | None:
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

    return plot(draw, "The strongest correlations", _size_for(len(shown))) if shown else None


def importance(columns: list[Importance]) -> Markup | None:
    def draw(axes: Axes) -> None:
        shown = pd.DataFrame(columns[:BARS]).fillna({"direction": "mixed"})
        colours = [_DIRECTIONS[own][0] for own in shown.direction]
        _bars(axes, list(shown.column), list(shown.share), colours)
        for direction in filter(set(shown.direction).__contains__, _DIRECTIONS):
            colour, label = _DIRECTIONS[direction]
            axes.plot([], "s", color=colour, label=label)
        axes.xaxis.set_major_formatter(share_tick)
        axes.set_xlabel("Share of the effect on predictions")

    size = _size_for(len(columns[:BARS]) + 1)  # with a line for the legend
    return plot(draw, "The most important columns", size) if columns else None


def grids(leaderboard: Sequence[Entry], spec: RegressionSpec) -> list[Markup]:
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
        if len({setting(value) for value, _ in trials}) > 1 and trials[0][1] is not None
    ]
    return [_grid(*key, trials) for key, trials in varied[:MAX_GRIDS]]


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
    return f"{value:.2g}" if isinstance(value, float) and abs(value) < 10 else setting(value)


def _bars(axes: Axes, names: Sequence[str], values: Sequence[float], colour: Any) -> None:
    axes.barh(range(len(names)), values, 0.68, color=colour, alpha=0.85)
    axes.set_yticks(range(len(names)), [shorten(name, 30) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")


def _size_for(bars: int) -> tuple[float, float]:
    return HALF[0], 0.9 + 0.21 * bars
