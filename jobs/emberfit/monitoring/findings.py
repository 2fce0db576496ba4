"""One measure's sums as figures: overall, by period, by group and by version, with the verdict."""

from typing import Any, Self

import pandas as pd
from pydantic import BaseModel

from emberfit.models.classification import ranking_metrics
from emberfit.models.metrics import model_metrics
from emberfit.models.risk import RiskReport
from emberfit.monitoring.limits import Limits
from emberfit.monitoring.matching import LiveSums
from emberfit.monitoring.measures import Measure
from emberfit.monitoring.timeline import Timeline

PERIODS_SHOWN, GROUPS_SHOWN = 400, 200


class Figures(BaseModel):
    rows: int
    error: float | None
    """In the metric of the model's objective."""
    bias: float | None
    """Predicted minus true: as a share of the predictions if `relative`, else as their mean."""
    coverage: float | None
    rmse: float | None
    mae: float | None
    predicted: float | None
    actual: float | None

    @classmethod
    def of(cls, measure: Measure, sums: pd.Series, **more: Any) -> Self:
        metrics, scale = model_metrics(sums, measure.target), measure.target.scale / sums.weight
        share = sums.error / sums.predicted if sums.predicted else None
        return cls(
            rows=round(sums["rows"]),
            error=metrics[measure.objective.metric],
            bias=share if measure.is_relative else sums.error * scale,
            coverage=metrics.get("coverage"),
            rmse=metrics["rmse"],
            mae=metrics["mae"],
            predicted=sums.predicted * scale,
            actual=sums.gap * scale,
            **more,
        )


class GroupFigures(Figures):
    group: str


class VersionFigures(Figures):
    version: int


class PeriodFigures(VersionFigures):
    period: str
    start: float
    """The same as a number. Dates count in days since 1970."""
    error_limit: float | None = None
    bias_limits: tuple[float | None, float | None] = (None, None)
    past: list[str] = []
    """Which of `error` and `bias` are past their limits. Only the judged version has limits."""


class Fault(Figures):
    """The latest periods, where they are past a limit."""

    first: str
    periods: int
    past: list[str]


class Finding(BaseModel):
    output: str
    metric: str
    title: str
    relative: bool
    promised: Figures
    """On training's held-out rows."""
    held_out_periods: int
    overall: Figures | None
    """Of the judged version, as are the fault, the groups, the ranking and the risks."""
    fault: Fault | None
    periods: list[PeriodFigures]
    versions: list[VersionFigures]
    groups: list[GroupFigures]
    """The worst first."""
    group_count: int
    pending: int
    censored: int
    ranking: dict[str, float | None]
    risks: RiskReport | None


def find(
    limits: Limits, held_out: pd.DataFrame, live: LiveSums, timeline: Timeline, version: int
) -> Finding:
    measure, sums = limits.measure, live.by_period
    by_version = {int(number): own.loc[number] for number, own in sums.groupby("version")}
    own, risks = by_version.get(version), live.ranking.get("risks")
    histogram = risks.histogram if risks else live.ranking.get("histogram")
    worst = (live.by_group.loss / live.by_group.weight).nlargest(GROUPS_SHOWN).index
    by_period = list(sums.groupby(["period", "version"]))[-PERIODS_SHOWN:]
    return Finding(
        output=measure.output,
        metric=measure.objective.metric,
        title=measure.objective.title,
        relative=measure.is_relative,
        promised=Figures.of(measure, held_out.sum()),
        held_out_periods=len(held_out.index.unique("period")) if timeline.column else 0,
        overall=None if own is None else Figures.of(measure, own.sum()),
        fault=None if own is None else _fault(limits, own, timeline),
        periods=[_period(limits, timeline, at, n, pools, version) for (at, n), pools in by_period],
        versions=[VersionFigures.of(measure, s.sum(), version=n) for n, s in by_version.items()],
        groups=[GroupFigures.of(measure, live.by_group.loc[name], group=name) for name in worst],
        group_count=len(live.by_group),
        pending=live.counts["pending"],
        censored=live.counts["censored"],
        ranking={} if histogram is None else dict(ranking_metrics(histogram)),
        risks=risks.report(measure.horizon) if risks else None,
    )


def _period(
    limits: Limits, timeline: Timeline, start: float, version: int, pools: pd.DataFrame, judged: int
) -> PeriodFigures:
    measure, fields = limits.measure, {"period": timeline.label(start), "start": start}
    if version == judged:
        tests, scale = limits.test(pools), measure.target.scale
        bias, unit = tests["bias"], 1 if measure.is_relative else scale
        fields |= {
            "error_limit": measure.objective.score(tests["error"].high, scale),
            "bias_limits": (bias.low * unit, bias.high * unit),
            "past": [name for name, test in tests.items() if test.is_past],
        }
    return PeriodFigures.of(measure, pools.sum(), version=version, **fields)


def _fault(limits: Limits, sums: pd.DataFrame, timeline: Timeline) -> Fault | None:
    periods, past = limits.recent_faults(sums)
    if not past:
        return None
    fields = {"first": timeline.label(periods[0]), "periods": len(periods), "past": list(past)}
    return Fault.of(limits.measure, sums.loc[periods].sum(), **fields)
