"""The report of a scoring run: what was scored, and how far its input has drifted."""

from collections import Counter
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from emberfit.kernels.density import default_grid, sample_density
from emberfit.report import plots
from emberfit.report.formats import percent
from emberfit.report.page import Page
from emberfit.results.scoring import PLOTTED, DriftResult, ScoreResult
from emberfit.scoring.distributions import SAMPLE_ROWS, Distribution

MAX_BARS = 8
_TRAINING = "#8b939d"


def render(page: Page, score: ScoreResult, drift: DriftResult) -> str:
    features = [
        dict(found) | {"training": drift.training[found.feature], "now": drift.now[found.feature]}
        for found in drift.drift
    ]
    return page.render(
        "scoring.html",
        score=score,
        features=features,
        drift_plots=[_drift_plot(feature) for feature in features[:PLOTTED]],
        predictions=drift.predictions and _predictions_plot(drift.predictions, score.target),
        sample_rows=SAMPLE_ROWS,
    )


def _drift_plot(feature: dict[str, Any]) -> Markup:
    sides = [("Training", feature["training"], _TRAINING)]
    sides.append(("Now", feature["now"], plots.EMBER if feature["drifted"] else plots.BLUE))

    def draw(axes: Axes) -> None:
        is_discrete = len({*feature["training"].quantiles, *feature["now"].quantiles}) <= MAX_BARS
        (_draw_shares if is_discrete else _draw_densities)(axes, sides)
        axes.set_title(
            f"{plots.shorten(feature['feature'], 24)} · {percent(feature['distance'], 0)}"
        )

    return plots.plot(draw, f"{feature['feature']}, now and in training", plots.SMALL)


def _predictions_plot(predictions: Distribution, target: str) -> Markup:
    def draw(axes: Axes) -> None:
        _draw_densities(axes, [("", predictions, plots.BLUE)], f"Predicted {plots.shorten(target)}")

    return plots.plot(draw, "The density of the predictions", (plots.WIDE[0], 2.4))


def _draw_densities(axes: Axes, sides: list[tuple[str, Distribution, str]], name: str = "") -> None:
    """With one bandwidth, so that a difference in shape is the data's."""
    values = [np.array(distribution.quantiles) for _, distribution, _ in sides]
    unit, suffix = plots.axis_unit(np.concatenate(values))
    values = [each / unit for each in values]
    grids = [default_grid(each) if len(each) else None for each in values]
    bandwidth = max((found[1] for found in grids if found), default=0)
    for (label, _, colour), each, found in zip(sides, values, grids, strict=True):
        if found:
            x = np.linspace(found[0][0] - bandwidth, found[0][-1] + bandwidth, 200)
            y = sample_density(each, x, bandwidth)
            axes.fill_between(x, y, color=colour, alpha=0.15, linewidth=0)
            axes.plot(x, y, color=colour, label=label)
        elif len(each):  # a single value
            axes.axvline(each[0], color=colour, label=label)
    axes.set(xlabel=name + suffix, yticks=[], ylim=(0, None))
    axes.spines.left.set_visible(False)
    axes.locator_params(axis="x", nbins=4)


def _draw_shares(axes: Axes, sides: list[tuple[str, Distribution, str]]) -> None:
    training, now = found = [_shares(distribution) for _, distribution, _ in sides]
    largest = {value: max(own.get(value, 0) for own in found) for value in training | now}
    values = sorted(largest, key=lambda value: -largest[value])[:MAX_BARS]
    at = np.arange(len(values))
    for offset, (label, _, colour), own in zip((-0.2, 0.2), sides, found, strict=True):
        shares = [own.get(value, 0) for value in values]
        axes.barh(at + offset, shares, 0.4, color=colour, label=label)
    axes.set_yticks(at, [plots.shorten(value, 14) for value in values])
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.grid(False, axis="y")


def _shares(distribution: Distribution) -> dict[str, float]:
    """Of categories, or of a number with few values, which a density would smear."""
    counts = Counter(f"{value:.10g}" for value in distribution.quantiles)
    return distribution.shares or {value: n / counts.total() for value, n in counts.items()}
