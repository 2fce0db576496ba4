"""The rules by which a candidate becomes the champion."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from emberfit.runs.manifest import Trigger
from emberfit.spec.registry import Registry

_TIE = 1e-9
"""Relative differences under this come from the order of a sum, not from the model."""


@dataclass(frozen=True)
class Contender:
    target: str
    """What it predicts, with the cap if there is one."""
    simulated: bool
    version: int | None = None


@dataclass(frozen=True)
class Contest:
    """Both models' RMSE on the candidate's test rows that the champion did not train on."""

    rows: int
    candidate: float | None = None
    champion: float | None = None
    obstacle: str | None = None
    """Why the two cannot be compared at all."""


@dataclass(frozen=True)
class Rule:
    name: str
    passed: bool
    detail: str


def judge(
    candidate: Contender,
    metrics: dict[str, Any],
    settings: Registry,
    trigger: Trigger,
    champion: Contender | None,
    contest: Callable[[], Contest],
) -> list[Rule]:
    """The rules that apply. The contest costs a scan, so it is held only if it can decide."""
    rules = [_beats_baseline(metrics), *_thresholds(metrics, settings)]
    if champion is None or (champion.simulated and not candidate.simulated):
        return rules
    rules += [*may_succeed(candidate, champion), _is_routine(trigger)]
    if all(rule.passed for rule in rules):
        rules.append(_beats_champion(contest(), champion, settings))
    return rules


def may_succeed(candidate: Contender, champion: Contender) -> Iterator[Rule]:
    """The broken rules that not even a promotion by hand overrides."""
    if champion.simulated and not candidate.simulated:
        return
    if candidate.target != champion.target:
        detail = (
            f"It predicts {candidate.target} and the champion predicts {champion.target}: "
            "another target needs another name."
        )
        yield Rule("Predicts the champion's target", False, detail)
    if candidate.simulated and not champion.simulated:
        detail = "It was trained on simulated data, and the champion on real data."
        yield Rule("Trained on real data", False, detail)


def _beats_baseline(metrics: dict[str, Any]) -> Rule:
    ours, baseline = (metrics.get(part, {}).get("rmse") for part in ("test", "baseline"))
    if ours is None or baseline is None:
        return Rule("Beats the baseline", False, "There are no labelled test rows to judge it on.")
    passed = ours < baseline * (1 - _TIE)
    verb = "beats" if passed else "does not beat"
    detail = f"Its test RMSE of {ours:,.6g} {verb} the baseline's {baseline:,.6g}."
    return Rule("Beats the baseline", passed, detail)


def _thresholds(metrics: dict[str, Any], settings: Registry) -> Iterator[Rule]:
    limits = [
        *((key, "at most", limit, 1) for key, limit in settings.at_most.items()),
        *((key, "at least", limit, -1) for key, limit in settings.at_least.items()),
    ]
    for key, words, limit, sign in limits:
        part, _, name = key.rpartition(".")
        value = (metrics.get(part or "test") or {}).get(name)
        passed = value is not None and sign * value <= sign * limit
        found = "undefined" if value is None else f"{value:,.6g}"
        detail = f"Its {key} is {found}, and the spec asks for {words} {limit:g}."
        yield Rule(f"Meets the threshold for {key}", passed, detail)


def _is_routine(trigger: Trigger) -> Rule:
    name = "Is a run of the spec as written"
    if trigger.backfill:
        return Rule(name, False, "A backfill never replaces a champion by itself.")
    if trigger.overridden:
        keys = ", ".join(trigger.overridden)
        return Rule(
            name, False, f"A run that overrides {keys} never replaces a champion by itself."
        )
    return Rule(name, True, "It is no backfill, and nothing was overridden.")


def _beats_champion(contest: Contest, champion: Contender, settings: Registry) -> Rule:
    name = f"Beats the champion, version {champion.version}"
    if contest.obstacle:
        return Rule(name, False, contest.obstacle)
    if contest.rows < settings.min_rows or contest.candidate is None or contest.champion is None:
        detail = (
            f"Only {contest.rows:,} test rows are new to both models, and a fair comparison "
            f"needs {settings.min_rows:,} (registry.min_rows)."
        )
        return Rule(name, False, detail)
    passed = contest.candidate < contest.champion * (1 - max(settings.min_gain, _TIE))
    margin = f" by {100 * settings.min_gain:g}%" if settings.min_gain else ""
    detail = (
        f"On {contest.rows:,} rows that neither trained on, its RMSE of {contest.candidate:,.6g} "
        f"{'beats' if passed else 'does not beat'} the champion's {contest.champion:,.6g}{margin}."
    )
    return Rule(name, passed, detail)
