"""The report of a regression run. It reads only the stages' summaries, never the rows."""

import pandas as pd

from emberfit.models.objectives import OBJECTIVES
from emberfit.report.error_plots import error_plots, probability_plots, risk_plots, unit_curve
from emberfit.report.page import Page
from emberfit.report.search_plots import correlations, grids, importance
from emberfit.report.subsets import is_dated, life_unit, subsets
from emberfit.results.regression import EvaluateResult, RankResult, SelectResult, SplitResult
from emberfit.spec.regression import RegressionSpec
from emberfit.storage.result import StageResult

MAX_TABLE_ROWS = 200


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
    assert page.ingest
    dated = is_dated(spec, page.ingest)
    return page.render(
        "regression.html",
        **{result.stage: result for result in (rank, select, evaluate, split, *others)},
        objective=OBJECTIVES[split.loss],
        learned=OBJECTIVES["binary" if split.target.survival else split.loss],
        subsets=subsets(split, evaluate),
        life_unit=life_unit(spec, page.ingest),
        limit=MAX_TABLE_ROWS,
        points=len(points),
        plots={
            "correlations": correlations(rank.ranking, evaluate.test_correlations),
            "importance": importance(select.importance),
            "grids": grids(select.leaderboard, spec),
            **(probability_plots(classifier) if classifier else error_plots(points, spec)),
            "risks": {name: risk_plots(own) for name, own in evaluate.risks.items()},
            "units": [unit_curve(curve, spec, dated) for curve in evaluate.curves],
        },
    )
