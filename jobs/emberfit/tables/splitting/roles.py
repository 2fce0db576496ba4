"""Which columns may become features, and why the others may not."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isclose

from emberfit.errors import DataError, SpecError, did_you_mean
from emberfit.spec.data import ColumnType
from emberfit.spec.features import matches
from emberfit.spec.regression import RegressionSpec
from emberfit.tables.columns import LIFE, UNCAPPED, Profile

_ID_WORDS = {"id", "uuid", "guid", "serial", "unnamed", "rowid", "rownum"}
_ID_NAMES = {"index", "idx", "key", "pk", "row", "row number", "row num", "row no", "index level 0"}
_MARKER_NAME = re.compile(
    r"(is |in |data |cv |k ?)?(split|fold|train|training|test|train test|holdout)( set| flag)?"
)
_MARKER_VALUES = {"train", "training", "test", "testing", "val", "valid", "validation", "holdout"}
_ID_ENDING = re.compile(r".*((?<!a)(?<!b)id| no| nr| num| number| key| code| ref)")
"""A hint only, which counts where nearly every row has its own value. Not `paid` or `bid`."""
_ROW_NUMBER = "a row number"
_FEW_VALUES = 20
_NEARLY_ALL = 0.9
"""Of the rows; distinct counts are approximate."""


@dataclass(frozen=True)
class Roles:
    inputs: dict[str, ColumnType]
    left_out: dict[str, str]
    """The reason for each column."""


def assign_roles(spec: RegressionSpec, profiles: Mapping[str, Profile], rows: int) -> Roles:
    columns = {name: profile for name, profile in profiles.items() if name not in (LIFE, UNCAPPED)}
    _check_patterns(spec, columns)
    del columns[spec.target]
    reasons = {name: _reason(spec, profile, rows) for name, profile in columns.items()}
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


def is_category(spec: RegressionSpec, profile: Profile) -> bool:
    """An id that the spec keeps is a name for something, not a quantity."""
    declared = matches(profile.name, spec.features.categorical) or profile.name == spec.data.unit
    return (
        profile.type == "text" or declared or (profile.type == "integer" and _named_as_id(profile))
    )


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
    name, distinct = " ".join(_words(profile)), profile.distinct or 0
    sides = _FEW_VALUES if "fold" in name or "split" in name else 3
    if _MARKER_NAME.fullmatch(name) and profile.type != "number" and distinct <= sides:
        return "a split marker"
    if profile.type == "text" and distinct > _FEW_VALUES:
        if (profile.words or 0) >= 4 and distinct > filled / 10:
            return "free text"
        if distinct > filled / 2:
            return "an id"
    if profile.type != "text" and not _is_whole(profile):
        return None
    unique = distinct > max(_FEW_VALUES, _NEARLY_ALL * filled)
    if _named_as_id(profile) or (unique and _ID_ENDING.fullmatch(name)):
        return "an id"
    return _ROW_NUMBER if _counts_rows(profile, filled) else None


def _words(profile: Profile) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"([a-z])([A-Z])", r"\1 \2", profile.name).lower())


def _named_as_id(profile: Profile) -> bool:
    words = _words(profile)
    return bool(_ID_WORDS & {*words[:1], *words[-1:]}) or " ".join(words) in _ID_NAMES


def _is_whole(profile: Profile) -> bool:
    """A spreadsheet may have stored whole numbers as 1.0, 2.0, …."""
    ends = (float(end or 0).is_integer() for end in (profile.min, profile.max))
    return profile.type in ("integer", "number") and all(ends)


def _counts_rows(profile: Profile, filled: int) -> bool:
    """A short run that starts elsewhere than 0 or 1 is more likely years or ages."""
    low, high = profile.min or 0, profile.max or 0
    consecutive = high - low + 1 == filled and isclose(profile.mean or 0, (low + high) / 2)
    return consecutive and filled > (_FEW_VALUES if low in (0, 1) else 500)
