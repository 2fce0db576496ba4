"""The report of a regression run. It reads only the stages' summaries, never the rows."""

import re
from typing import Any

import pandas as pd

from emberfit.report import regression_plots as plots
from emberfit.report.formats import UNDEFINED
from emberfit.report.page import render_page
from emberfit.report.plots import axis_unit, shorten
from emberfit.runs.folder import Run, Summary
from emberfit.spec.regression import RegressionSpec
from emberfit.tables import ingested

MAX_TABLE_ROWS = 200

_DECISION = re.compile(r"(?<=<!--decision-->).*(?=<!--/decision-->)", re.DOTALL)


def render(run: Run) -> str:
    spec = run.spec_as(RegressionSpec)
    stages = {
        name: run.summary(name)
        for name in ("split", "features", "rank", "select", "evaluate", "refit")
    }
    select, evaluate = stages["select"], stages["evaluate"]
    ranking = stages["rank"]["result"]["ranking"]
    points = pd.DataFrame(evaluate["points"], dtype=float)
    unit, suffix = axis_unit(points)
    points, target = points / unit, shorten(spec.target) + suffix
    time = ingested.profiles(run).get(spec.data.time or "")
    dated = bool(time and time.type in ("date", "timestamp"))
    return render_page(
        run,
        "regression.html",
        **stages,
        metrics=evaluate["result"]["metrics"],
        ranking=ranking,
        limit=MAX_TABLE_ROWS,
        points=len(points),
        notes=[note for task in spec.tasks_of("train") for note in run.summary(task)["notes"]],
        settings=_settings,
        fixed=_fixed,
        plots={
            "correlations": plots.correlations(ranking, evaluate["test_correlations"]),
            "importance": plots.importance(select["importance"]),
            "grids": plots.grids(select["leaderboard"], spec),
            "against_actual": plots.against_actual(points, target, suffix),
            "residuals": plots.residuals(points, target, suffix),
            "errors": plots.errors(points, suffix),
            "coverage": plots.coverage(points, spec.evaluate.level, target),
            "units": [plots.unit_curve(curve, spec, dated) for curve in evaluate["curves"]],
        },
    )


def with_decision(run: Run, decision: Summary) -> str:
    """The run's page with the registry's decision, which is made after the page is drawn."""
    section = render_page(run, "regression_decision.html", decision=decision)
    return _DECISION.sub(lambda _: section, run.report.read_bytes().decode())


def _fixed(value: float | None) -> str:
    """A correlation or an R², so that a column of them lines up."""
    return UNDEFINED if value is None else f"{value:z,.3f}"


def _settings(params: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}\N{NO-BREAK SPACE}{plots.setting(value)}" for name, value in params.items()
    )
