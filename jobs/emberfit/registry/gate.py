"""The rules by which a candidate becomes the champion."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import nan
from typing import Any, Literal

from emberfit.spec.pipeline import Trigger
from emberfit.spec.registry import Registry

_TIE = 1e-9
"""Relative differences under this come from the order of a sum, not from the model."""
_BY_HAND = "The two cannot be compared, so only `emberfit promote` can replace it."


@dataclass(frozen=True)
class VersionTags:
    target: str
    """What it predicts, with the cap if there is one. Empty for a model that is not emberfit's."""
    simulated: bool


Age = Literal["newer", "same", "older"]


@dataclass(frozen=True)
class Errors:
    """The metric of the candidate and of a rival, on test rows that neither learned from."""

    rows: int
    candidate: float = nan
    rival: float = nan
    margin: float = 0
    """The share by which the candidate may be worse before that is clear."""
    metric: str = "RMSE"


@dataclass(frozen=True)
class Comparison:
    data: Age = "same"
    """The candidate's, beside the champion's."""
    recipe: Errors | None = None
    """Against the champion's settings, fitted on the same rows. None if they are the same."""
    champion: Errors = Errors(0)
    """Against the champion as it is."""
    obstacle: str | None = None
    """Why the two cannot be compared at all."""


@dataclass(frozen=True)
class Rule:
    name: str
    passed: bool
    detail: str


def judge(
    candidate: VersionTags,
    metrics: dict[str, Any],
    baseline: Errors,
    settings: Registry,
    trigger: Trigger,
    champion: VersionTags | None,
    compare: Callable[[], Comparison],
) -> list[Rule]:
    """The rules that apply. Comparing may cost a fit, so it is done only if it can decide."""
    is_first = champion is None or (champion.simulated and not candidate.simulated)
    rules = [_beats_baseline(baseline, is_first), *_thresholds(metrics, settings)]
    if champion is None or is_first:
        return rules
    rules += [*may_succeed(candidate, champion), _is_routine(trigger)]
    if all(rule.passed for rule in rules):
        rules += _against_champion(compare(), settings)
    return rules


def may_succeed(candidate: VersionTags, champion: VersionTags) -> Iterator[Rule]:
    """The broken rules that not even a promotion by hand overrides."""
    if not champion.target or (champion.simulated and not candidate.simulated):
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


def _beats_baseline(errors: Errors, is_first: bool) -> Rule:
    """A first model has no other rival, so it must win by more than noise."""
    ours, theirs = errors.candidate, errors.rival
    passed = ours < theirs * (1 - max(errors.margin * is_first, _TIE))
    is_better = ours < theirs * (1 - _TIE)
    verb = "beats" if passed else "is not clearly better than" if is_better else "does not beat"
    detail = f"Its test {errors.metric} of {ours:,.6g} {verb} the baseline's {theirs:,.6g}."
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


def _against_champion(found: Comparison, settings: Registry) -> Iterator[Rule]:
    if found.obstacle:
        yield Rule("Can be compared", False, f"{found.obstacle} {_BY_HAND}")
    elif found.data == "older":
        yield Rule("Is up to date", False, "Its data ends before the champion's does.")
    elif found.data == "same" and not found.recipe:
        yield Rule("Is new", False, "It has the champion's settings, and no newer data.")
    elif found.recipe and found.recipe.rows < settings.min_rows:
        detail = (
            f"Its settings differ, and comparing them needs {settings.min_rows:,} test rows "
            f"(registry.min_rows), not {found.recipe.rows:,}."
        )
        yield Rule("Can be compared", False, detail)
    elif found.data == "same" and found.recipe:
        yield _has_better_settings(found.recipe, settings.min_gain)
    else:
        yield Rule("Has newer data", True, "It learned from rows that the champion has not seen.")
        if found.recipe:
            yield _is_no_worse(found.recipe, "the champion's settings")
        if found.champion.rows >= settings.min_rows:
            yield _is_no_worse(found.champion, "the champion")


def _has_better_settings(errors: Errors, min_gain: float) -> Rule:
    passed = errors.candidate < errors.rival * (1 - max(min_gain, _TIE))
    verb = ("beats" if passed else "does not beat") + f" by {100 * min_gain:g}%" * bool(min_gain)
    return Rule("Has better settings", passed, _sentence(errors, verb, "the champion's settings"))


def _is_no_worse(errors: Errors, rival: str) -> Rule:
    passed = errors.candidate <= errors.rival * (1 + errors.margin)
    verb = "is not clearly worse than" if passed else "is clearly worse than"
    return Rule(f"Is no worse than {rival}", passed, _sentence(errors, verb, rival))


def _sentence(errors: Errors, verb: str, rival: str) -> str:
    return (
        f"On {errors.rows:,} rows that neither learned from, its {errors.metric} of "
        f"{errors.candidate:,.6g} {verb} the {errors.rival:,.6g} of {rival}."
    )
