"""The report of a regression run. It reads only the stages' summaries, never the rows."""

from typing import Any

import pandas as pd

from emberfit.report import regression_plots as plots
from emberfit.report.formats import UNDEFINED
from emberfit.report.page import Page
from emberfit.report.plots import axis_unit, shorten
from emberfit.results import regression as results
from emberfit.spec.regression import RegressionSpec

MAX_TABLE_ROWS = 200


def render(
    page: Page,
    spec: RegressionSpec,
    split: results.SplitResult,
    features: results.FeaturesResult,
    rank: results.RankResult,
    select: results.SelectResult,
    evaluate: results.EvaluateResult,
    refit: results.RefitResult,
    register: results.RegisterResult,
) -> str:
    points = pd.DataFrame(evaluate.points, dtype=float)
    unit, suffix = axis_unit(points)
    points, target = points / unit, shorten(spec.target) + suffix
    time = page.ingest.profiles.get(spec.data.time or "") if page.ingest else None
    dated = bool(time and time.type in ("date", "timestamp"))
    return page.render(
        "regression.html",
        split=split,
        features=features,
        rank=rank,
        select=select,
        evaluate=evaluate,
        refit=refit,
        register=register,
        limit=MAX_TABLE_ROWS,
        points=len(points),
        settings=_settings,
        fixed=_fixed,
        plots={
            "correlations": plots.correlations(rank.ranking, evaluate.test_correlations),
            "importance": plots.importance(select.importance),
            "grids": plots.grids(select.leaderboard, spec),
            "against_actual": plots.against_actual(points, target, suffix),
            "residuals": plots.residuals(points, target, suffix),
            "errors": plots.errors(points, suffix),
            "coverage": plots.coverage(points, spec.evaluate.level, target),
            "units": [plots.unit_curve(curve, spec, dated) for curve in evaluate.curves],
        },
    )


def _fixed(value: float | None) -> str:
    """A correlation or an R², so that a column of them lines up."""
    return UNDEFINED if value is None else f"{value:z,.3f}"


def _settings(params: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}\N{NO-BREAK SPACE}{plots.setting(value)}" for name, value in params.items()
    )
