"""Which columns may become features, and why the others may not."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import expm1, isclose

from emberfit.dataset.columns import ADDED, Profile
from emberfit.errors import DataError, SpecError, did_you_mean
from emberfit.spec.data import ColumnType
from emberfit.spec.features import matches
from emberfit.spec.regression import RegressionSpec

_ID_WORDS = {"id", "uuid", "guid", "serial", "rowid"}
"""A name is a hint at what whole numbers stand for. It never costs a column that repeats."""
_UNNAMED = re.compile(r"(?i)unnamed: ?\d+(\.\d+)?|index|level_0")
_MARKER_VALUES = {"train", "training", "test", "testing", "val", "valid", "validation", "holdout"}
_ROW_NUMBER = "a row number"
_FEW_VALUES = 20
_TELLING_REPEATS = 12
"""Where chance would repeat so many values, that none repeats is no chance."""
_EXACT_DISTINCT = 4096
"""Past this many, a count of distinct values is an estimate."""


@dataclass(frozen=True)
class Roles:
    inputs: dict[str, ColumnType]
    left_out: dict[str, str]
    """The reason for each column."""


def assign_roles(
    spec: RegressionSpec, profiles: Mapping[str, Profile], rows: int, clocks: Mapping[str, str]
) -> Roles:
    """`clocks` gives, for a column of days, the one that holds their times of day."""
    columns = {name: profile for name, profile in profiles.items() if name not in ADDED}
    _check_patterns(spec, columns)
    del columns[spec.target]
    reasons = {name: _reason(spec, profile, rows) for name, profile in columns.items()}
    for day, clock in clocks.items():
        if clock in reasons and not (reasons.get(day) or matches(clock, spec.features.keep)):
            reasons[clock] = f"read as part of {day}"
    if list(reasons.values()) == [_ROW_NUMBER]:  # the only other column is meant as the x
        reasons = dict.fromkeys(reasons)
    inputs = {name: columns[name].type for name, reason in reasons.items() if not reason}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    if not inputs:
        why = "; ".join(f"{name!r} is {reason}" for name, reason in list(left_out.items())[:10])
        raise DataError(
            f"{spec.data.train}: no column can serve as a feature ({why or 'it has no other'}). "
            "To use a column all the same, list it in features.keep."
        )
    return Roles(inputs, left_out)


def with_the_unit(spec: RegressionSpec, roles: Roles, profiles: Mapping[str, Profile]) -> Roles:
    """For a split by time, whose later rows belong to units that training has seen."""
    unit = spec.data.unit
    if not unit or spec.data.life or not spec.features.offers(unit):
        return roles
    left_out = {name: reason for name, reason in roles.left_out.items() if name != unit}
    return Roles(roles.inputs | {unit: profiles[unit].type}, left_out)


def is_category(spec: RegressionSpec, profile: Profile) -> bool:
    """An id that repeats is a name for something, not a quantity."""
    declared = matches(profile.name, spec.features.categorical) or profile.name == spec.data.unit
    is_id = profile.type == "integer" and _named_as_id(profile)
    return profile.type == "text" or declared or is_id


def marks_a_split(values: Iterable[str]) -> bool:
    folded = {value.casefold() for value in values}
    return len(folded) > 1 and folded <= _MARKER_VALUES


def _check_patterns(spec: RegressionSpec, columns: Iterable[str]) -> None:
    """A misspelt `drop` would let a leak through, so every entry must match a column."""
    features = spec.features
    lists = {key: getattr(features, key) for key in ("use", "drop", "keep", "categorical")}
    # A fleet may have no settings, so here a pattern is allowed to find none.
    settings = features.fleet.settings if features.fleet else []
    lists["fleet.settings"] = [name for name in settings if not {"*", "?"} & set(name)]
    for key, patterns in lists.items():
        for pattern in patterns:
            if not any(matches(name, [pattern]) for name in columns):
                raise SpecError(
                    f"features.{key}: {spec.data.train} has no column {pattern!r}. "
                    + did_you_mean(pattern, columns)
                )


def _reason(spec: RegressionSpec, profile: Profile, rows: int) -> str | None:
    name, data, features = profile.name, spec.data, spec.features
    if name in (data.weight, data.exposure):
        return "the weight" if name == data.weight else "the exposure"
    if not features.offers(name) and name != data.unit:
        return "dropped by the spec"
    if matches(name, [*features.keep, *features.categorical]) or name == data.time:
        return None
    if name == data.unit:
        return "the unit's id"
    if profile.nulls == rows:
        return "empty"
    return _suspicion(profile, rows - profile.nulls)


def _suspicion(profile: Profile, filled: int) -> str | None:
    distinct = profile.distinct or 0
    if profile.type == "text" and distinct > max(_FEW_VALUES, filled / 2):
        return "free text" if (profile.words or 0) >= 4 else "an id"
    if profile.type == "text" or not _is_whole(profile):
        return None
    if _numbers_rows(profile, filled):
        return _ROW_NUMBER
    # Distinct floats are not counted, but their span bounds their number.
    values = distinct or (profile.max or 0) - (profile.min or 0)
    is_mostly_distinct = values > max(_FEW_VALUES, filled / 2)
    return "an id" if is_mostly_distinct and _named_as_id(profile) else None


def _named_as_id(profile: Profile) -> bool:
    words = re.findall(r"[a-z]+|\d+", re.sub(r"([a-z])([A-Z])", r"\1 \2", profile.name).lower())
    return bool(_ID_WORDS & {*words[:1], *words[-1:]})


def _is_whole(profile: Profile) -> bool:
    """A spreadsheet may have stored whole numbers as 1.0, 2.0, …."""
    ends = (float(end or 0).is_integer() for end in (profile.min, profile.max))
    return profile.type in ("integer", "number") and all(ends)


def _is_unnamed_index(profile: Profile) -> bool:
    """It may repeat, as the indexes of stacked tables do, each about as often as the next."""
    if profile.name == "c0":  # which is also the first column of any file with no header
        return profile.min == 0 and abs((profile.mean or 0) / (profile.max or 1) - 0.5) < 0.1
    return bool(_UNNAMED.fullmatch(profile.name)) and (profile.min or 0) >= 0


def _numbers_rows(profile: Profile, filled: int) -> bool:
    """Whether its values were handed out and not measured: they lie close, yet none repeats.

    That holds for an index whose rows were since filtered or shuffled, whatever its name.
    """
    low, high = profile.min or 0, profile.max or 0
    span, distinct = high - low + 1, profile.distinct or 0
    is_centred = isclose(profile.mean or 0, (low + high) / 2)
    if _is_unnamed_index(profile) and distinct > max(_FEW_VALUES, span / 2):
        return True
    # A short run that starts far from 0 is more likely years or ages.
    if filled <= (_FEW_VALUES if 0 <= low <= max(1, span / 10) else 500):
        return False
    if is_centred and (span - 1) % (filled - 1) == 0:  # in steps of more than 1 it is a sweep
        return span == filled
    by_chance = filled + span * expm1(-filled / span)
    noise = 0.05 * filled if distinct >= _EXACT_DISTINCT else 0
    telling = 1 if _UNNAMED.fullmatch(profile.name) else _TELLING_REPEATS
    return filled - distinct <= noise and by_chance > max(telling, 2 * noise)
