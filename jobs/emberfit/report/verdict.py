"""A regression's metrics in a few lines, for a terminal."""

from collections.abc import Iterator
from math import isnan
from typing import Any

from emberfit.models.objectives import Censored, Objective
from emberfit.report.formats import number
from emberfit.results.regression import Metrics
from emberfit.spec.regression import RegressionSpec


def verdict(
    metrics: Metrics, spec: RegressionSpec, objective: Objective, at_last_rows: bool
) -> Iterator[str]:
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
        yield from (_risk(h, metrics[n]) for n, h in zip(life.risks, life.horizons, strict=True))
    # Where lives are censored, those that failed are no fair sample of the units in service.
    if life and (at_last_rows or not isinstance(objective, Censored)):
        yield _in_service(metrics.get("last_cycle"), spec, at_last_rows)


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


def _risk(horizon: float, own: dict[str, Any]) -> str:
    if isnan(own["brier_skill"]):
        return f"Failure within {horizon:g} cannot be judged: the test rows all have one outcome."
    precision, skill = (
        f"{own[name]:.3f} (age alone: {own[f'age_{name}']:z.3f})"
        for name in ("average_precision", "brier_skill")
    )
    return f"Failure within {horizon:g}: average precision {precision}, Brier skill {skill}"


def _in_service(last: dict[str, Any] | None, spec: RegressionSpec, at_last_rows: bool) -> str:
    if not last:
        return "No test row lies within evaluate.in_service, so that says little of failures."
    where = (
        "At the last cycle of {:,} units"
        if at_last_rows
        else "At the in-service cuts of {:,} units"
    )
    spread = f" ({_spread(last)})" if last["units"] > 1 else ""
    nasa = f", NASA score {number(last['nasa_score'])}" * spec.evaluate.nasa_score
    return (
        f"{where.format(last['units'])}: RMSE {number(last['rmse'])}{spread}{nasa}; "
        f"{_coverage(last, spec.evaluate.level)} and are {number(last['width'])} wide"
    )
