"""A regression's metrics in a few lines, for a terminal."""

from collections.abc import Iterator
from math import isnan
from typing import Any

from emberfit.models.objectives import Objective
from emberfit.report.formats import counted, number
from emberfit.report.subsets import is_judged_in_service
from emberfit.results.regression import Metrics
from emberfit.spec.regression import RegressionSpec


def verdict(
    metrics: Metrics, spec: RegressionSpec, objective: Objective, at_last_rows: bool, unit: str
) -> Iterator[str]:
    """`unit` is what a remaining life is counted in."""
    test, level = metrics["test"], spec.evaluate.level
    opening = f"Test: {_against(test, metrics['baseline'][objective.metric], objective)}"
    if objective.is_probability:
        yield from _classes(opening, test)
    elif units := metrics.get("all_units"):
        against = _against(units, units[f"baseline_{objective.metric}"], objective)
        yield f"Over all {units['units']:,} units, held out in turn: {against}"
        yield f"With so many units, RMSE may be {_spread(units)}; {_coverage(units, level)}"
    else:
        others = (own for own in ("rmse", "mae") if own != objective.metric)
        errors = "".join(f", {own.upper()} {number(test[own])}" for own in others)
        yield f"{opening}{errors}, R² {number(test['r2'], 3)}; {_coverage(test, level)}"
    if life := spec.data.life:
        for name, horizon in life.risks.items():
            yield _risk(f"{horizon:g} {unit}", metrics[name])
    if life and is_judged_in_service(objective, at_last_rows):
        yield _in_service(metrics.get("last_cycle"), spec, objective, at_last_rows, unit)


def _against(own: dict[str, Any], baseline: float, objective: Objective) -> str:
    ours, alone = number(own[objective.metric]), objective.baseline_title
    return f"{objective.title} {ours} ({alone} alone: {number(baseline)})"


def _classes(opening: str, test: dict[str, Any]) -> list[str]:
    if isnan(test["auc"]):
        return [opening, "The test rows are all of one class, so that says little."]
    auc, precision = (number(test[name], 3) for name in ("auc", "average_precision"))
    return [f"{opening}, AUC {auc}, average precision {precision}"]


def _spread(own: dict[str, Any]) -> str:
    return "{} to {}".format(*map(number, own["rmse_interval"]))


def _coverage(own: dict[str, Any], level: float) -> str:
    spread = (
        " ({:.0%} to {:.0%})".format(*own["coverage_interval"]) if own.get("units", 0) > 1 else ""
    )
    return f"{level:.0%} intervals cover {own['coverage']:.0%}{spread}"


def _risk(horizon: str, own: dict[str, Any]) -> str:
    if isnan(own["brier_skill"]):
        return f"Failure within {horizon} cannot be judged: the test rows all have one outcome."
    precision, skill = (
        f"{own[name]:.3f} (age alone: {own[f'age_{name}']:z.3f})"
        for name in ("average_precision", "brier_skill")
    )
    return f"Failure within {horizon}: average precision {precision}, Brier skill {skill}"


def _in_service(
    last: dict[str, Any] | None,
    spec: RegressionSpec,
    objective: Objective,
    at_last_rows: bool,
    unit: str,
) -> str:
    if not last:
        return "No test row lies within evaluate.in_service, so that says little of failures."
    where = "last cycle" if at_last_rows else "in-service cuts"
    spread = f"{_spread(last)}; " if last["units"] > 1 else ""
    nasa = f", NASA score {number(last['nasa_score'])}" * spec.evaluate.nasa_score
    return (
        f"At the {where} of {counted(last['units'], 'unit')}: RMSE {number(last['rmse'])} {unit} "
        f"({spread}{objective.baseline_title} alone: {number(last['baseline_rmse'])}){nasa}; "
        f"{_coverage(last, spec.evaluate.level)} and are {number(last['width'])} wide"
    )
