"""Deciding each column's format from the tally of all its cells, or saying why that cannot be."""

import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TypeVar

from emberfit.ingest.cells.column import FEW_WORDS, STORED_AS_TEXT, ColumnFormat, Tally
from emberfit.ingest.cells.dates import ORDERS
from emberfit.ingest.cells.numbers import CURRENCY
from emberfit.ingest.cells.trained import Trained, TrainedColumn
from emberfit.ingest.cells.units import MULTIPLIERS
from emberfit.spec.data import ColumnType, DateOrder, PercentUnit

T = TypeVar("T")

NEARLY_ALL = 0.9

_MARKS = (".", ",")


@dataclass(frozen=True)
class Role:
    """What the spec says of a column."""

    declared: ColumnType | None = None
    measure: bool = False
    """It is the target or the time, so digits are a number even with leading zeros."""
    time: bool = False
    """Digits such as 20240131 are a date."""
    lossless: bool = False
    """It may not cost a row or lose a cell, so one stray word makes it text."""
    trained: TrainedColumn | None = None
    may_show_unit: bool = False
    """Its cells may tell that it holds numbers with a unit of measure."""
    trained_unit: str | None = None
    """The only unit that it may have in scoring, whatever its cells show."""


@dataclass(frozen=True)
class Locale:
    """The spec's settings, or what other columns show, for a column that does not show its own."""

    decimal: str | None = None
    date_order: DateOrder | None = None
    points_are_decimal: bool = True
    """Whether 1.234 is a fraction when nothing says otherwise; not so beside semicolons."""
    percent: PercentUnit | None = None


@dataclass
class Decision:
    formats: dict[str, ColumnFormat] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    """Columns that are left as text because their meaning is open, and how to settle it."""
    locale: Locale = Locale()

    @property
    def units(self) -> dict[str, str]:
        """By column, the unit of measure that follows its numbers."""
        return {name: fmt.unit for name, fmt in self.formats.items() if fmt.unit}


def decide(
    tallies: Mapping[str, Tally],
    roles: Mapping[str, Role],
    given: Locale,
    trained: Trained | None = None,
) -> Decision:
    units = {name: unit for name in tallies if (unit := _unit(tallies[name], roles[name]))}
    tallies = without_units(tallies, units)
    kinds = {name: _kind(tally, roles[name]) for name, tally in tallies.items()}
    kinds |= dict.fromkeys(units, "number")
    marks = {_own_mark(tallies[name]) for name in kinds if kinds[name] == "number"} - {None}
    orders = {_own_order(tallies[name]) for name in kinds if kinds[name] == "date"} - {None}
    if trained and marks <= {trained.decimal}:
        given = replace(given, decimal=given.decimal or trained.decimal)
    if trained and orders <= {trained.date_order}:
        given = replace(given, date_order=given.date_order or trained.date_order)
    shown = Locale(
        given.decimal or (marks.pop() if len(marks) == 1 else None),
        given.date_order or (orders.pop() if len(orders) == 1 else None),
        given.points_are_decimal and "," not in marks,
    )
    decision = Decision(locale=shown)
    for name, tally in tallies.items():
        found: ColumnFormat | str = ColumnFormat(kinds[name])
        if kinds[name] == "number":
            found = _number_format(name, tally, roles[name], given, shown)
        elif kinds[name] == "date":
            found = _date_format(name, tally, roles[name], given, shown, trained)
        elif kinds[name] == "text":
            found = _text_format(name, tally, roles[name])
        if isinstance(found, str):
            decision.doubts[name] = found
        elif found.type != "text":
            found = replace(found, unit=units.get(name))
        decision.formats[name] = found if isinstance(found, ColumnFormat) else ColumnFormat("text")
    for name, clock in _clocks(tallies, roles, decision.formats).items():
        decision.formats[name] = replace(decision.formats[name], type="timestamp", clock=clock)
    return decision


def without_units(tallies: Mapping[str, Tally], names: Container[str]) -> dict[str, Tally]:
    """The tallies, with those of the named columns as if their numbers were bare."""
    return {name: own.stripped or own if name in names else own for name, own in tallies.items()}


def lossless_formats(
    tallies: Mapping[str, Tally], role_of: Callable[[str], Role], locale: Locale
) -> dict[str, ColumnFormat]:
    """For cells that are handed back to their owner: typed only where that changes no value."""
    open_roles = {name: Role(time=role_of(name).time, lossless=True) for name in tallies}
    formats = decide(tallies, open_roles, locale).formats
    for name, fmt in formats.items():
        counts, trained = tallies[name].counts, role_of(name).trained
        was = trained.type if trained else None
        marks = ("padded", "long", "percent", "flagged", STORED_AS_TEXT)
        is_marked = any(counts[t] for t in counts if t in marks or t.startswith(CURRENCY))
        is_rounded = fmt.type == "number" and counts["wide"]
        if role_of(name).trained_unit:
            formats[name] = ColumnFormat("text")
        elif not counts["cells"]:
            formats[name] = ColumnFormat(was or "text")
        elif was == "text" or is_marked or is_rounded:
            formats[name] = ColumnFormat("text")
        elif fmt.clock:
            formats[name] = replace(fmt, type="date", clock=None)
        elif (fmt.type, was) == ("integer", "number") and not counts["wide"]:
            formats[name] = replace(fmt, type="number")  # the same type from one day to the next
    return formats


def _clocks(
    tallies: Mapping[str, Tally], roles: Mapping[str, Role], formats: Mapping[str, ColumnFormat]
) -> dict[str, str]:
    """For each column of days, the column beside it that holds their times of day."""
    found: dict[str, str] = {}
    neighbours = list(pairwise(formats))
    for day, clock in [*((b, a) for a, b in neighbours), *neighbours]:  # the one after it wins
        counts = tallies[clock].counts
        is_open = formats[day].type == "date" and not roles[day].declared
        if is_open and counts["time of day"] > NEARLY_ALL * counts["cells"]:
            found = {other: own for other, own in found.items() if own != clock} | {day: clock}
    known = {name: role.trained.clock for name, role in roles.items() if role.trained}
    return found | {name: clock for name, clock in known.items() if clock}


def _unit(tally: Tally, role: Role) -> str | None:
    """The unit of measure, if the column holds numbers that have this one or none."""
    if role.declared not in (None, "integer", "number"):
        return None
    if not (role.may_show_unit and tally.stripped and len(tally.units) == 1):
        return role.trained_unit
    (unit,), counts, bare = tally.units.values(), tally.counts, tally.stripped.counts
    share = counts["with unit"] / counts["cells"]
    # Among cells that read as numbers, a few letters are typing errors or Eurostat's flags.
    are_strays = counts["number"] >= NEARLY_ALL * counts["cells"] and share < NEARLY_ALL
    mixes_sizes = re.fullmatch(MULTIPLIERS, unit) and counts["with unit"] < bare["number"]
    if are_strays or mixes_sizes or bare["other marks"] or bare["bound"]:
        return None
    return unit if _kind(tally.stripped, role) == "number" else None


def _kind(tally: Tally, role: Role) -> ColumnType:
    """Number, date, boolean or text."""
    if role.declared:
        families: dict[ColumnType, ColumnType] = {"integer": "number", "timestamp": "date"}
        return families.get(role.declared, role.declared)
    counts = tally.counts
    if not counts["cells"]:
        return _kind_of_empty(tally, role)
    if counts["boolean"] == counts["cells"]:
        return "boolean"
    if (role.time or counts["date"] > counts["number"]) and _enough(counts["date"], tally, role):
        return "date"
    has_fractions = any(counts[f"fraction{mark}"] > counts[f"either{mark}"] for mark in _MARKS)
    are_ids = (counts["padded"] or counts["long"]) and not has_fractions
    may_be_numbers = role.measure or not (are_ids or counts[STORED_AS_TEXT])
    return "number" if may_be_numbers and _enough(counts["number"], tally, role) else "text"


def _kind_of_empty(tally: Tally, role: Role) -> ColumnType:
    """A typed format tells the type even so, by traits with a count of zero."""
    if role.time or "date" in tally.counts:
        return "date"
    if "boolean" in tally.counts:
        return "boolean"
    return "text" if STORED_AS_TEXT in tally.counts else "number"


def _enough(values: int, tally: Tally, role: Role) -> bool:
    """Whether the other cells are strays. A few words that recur are markers, such as `error`."""
    share = values / tally.counts["cells"]
    if role.lossless:
        return share == 1
    return share >= NEARLY_ALL or (share > 0.5 and len(tally.words) <= FEW_WORDS)


def _number_format(
    name: str, tally: Tally, role: Role, given: Locale, shown: Locale
) -> ColumnFormat | str:
    counts, examples = tally.counts, tally.examples
    money = sorted(trait for trait in counts if trait.startswith(CURRENCY))
    if len(money) > 1:
        cells = " and ".join(repr(examples[trait]) for trait in money[:2])
        return f"column {name!r} mixes currencies, as in {cells}. Convert it to one."
    unit = given.percent or _percent_unit(tally, role)
    if not unit:
        return (
            f"column {name!r} has percentages and bare numbers, here or in training, and 47% may "
            "be 0.47 or 47. Say which: --set data.percent=fraction, or "
            "--set data.percent=points."
        )
    mark = given.decimal or _own_mark(tally) or _likely_mark(tally, shown)
    if not mark:
        example = examples.get("either,") or examples["either."]
        return (
            f"in column {name!r}, {example!r} may have a decimal mark or a thousands separator. "
            "Name the file's decimal mark: --set data.decimal=point, or --set data.decimal=comma."
        )
    if role.lossless and not role.declared and counts[f"number{mark}"] < counts["cells"]:
        return ColumnFormat("text")
    is_whole = counts["number"] and not (counts[f"fraction{mark}"] or counts["long"])
    was_percent = role.trained.percent if role.trained else None
    if unit == "fraction" and (was_percent or counts["percent"]):
        if was_percent is False:  # training's notation stays
            return ColumnFormat("number", mark, percent_scale=0.01)
        return ColumnFormat("number", mark, bare_scale=100)
    return ColumnFormat(role.declared or ("integer" if is_whole else "number"), mark)


def _percent_unit(tally: Tally, role: Role) -> PercentUnit | None:
    """None where percentages meet bare numbers, and nothing tells what those mean."""
    counts, trained = tally.counts, role.trained
    if not trained or trained.percent is None:
        is_mixed = 0 < counts["percent"] < counts["number"] * NEARLY_ALL
        return None if is_mixed and not role.declared else "points"
    others = counts["number"] - counts["percent"] if trained.percent else counts["percent"]
    return trained.percent_unit(tally.largest[trained.other_notation], others)


def _text_format(name: str, tally: Tally, role: Role) -> ColumnFormat | str:
    if role.trained and role.trained.word and 0 < tally.counts["cells"] == tally.counts["number"]:
        return (
            f"column {name!r} holds numbers, but in training it held text such as "
            f"{role.trained.word!r}. Restore the column, or train the model again."
        )
    return ColumnFormat("text")


def _likely_mark(tally: Tally, shown: Locale) -> str | None:
    """For a column whose own cells do not tell."""
    counts = tally.counts
    if not counts["either,"]:
        return shown.decimal or ("." if shown.points_are_decimal or not counts["either."] else None)
    if counts[CURRENCY + "$"] or counts[CURRENCY + "£"]:
        return "."  # nobody writes $1,200 for a dollar and twenty cents
    # Beside 955, the comma of 1,046 looks like a separator, whatever the other columns use.
    return None if shown.decimal == "," and counts["hundreds"] else shown.decimal


def _date_format(
    name: str, tally: Tally, role: Role, given: Locale, shown: Locale, trained: Trained | None
) -> ColumnFormat | str:
    counts = tally.counts
    order = given.date_order or _own_order(tally) or shown.date_order
    if trained and trained.date_order not in (None, order) and not given.date_order:
        telling = counts["date"] - counts[f"date {trained.date_order}"]
        order = order if telling > counts["either date"] else None  # a typo must not turn the rest
    if not order and counts["either date"]:
        return (
            f"in column {name!r}, {tally.examples['either date']!r} may have its day or its month "
            "first. Use --set data.date_order=dmy, or --set data.date_order=mdy (or ymd, for a "
            "short year first)."
        )
    order = order or max(ORDERS, key=lambda each: counts[f"date {each}"])
    kind: ColumnType = "timestamp" if "clock" in counts else "date"
    return ColumnFormat(role.declared or kind, date_order=order, zoned=bool(counts["zone"]))


def _own_mark(tally: Tally) -> str | None:
    counts = tally.counts
    misfits = {mark: counts["number"] - counts[f"number{mark}"] for mark in _MARKS}
    if not (counts["either."] or counts["either,"]) and any(misfits.values()):
        return min(_MARKS, key=misfits.__getitem__)
    return _clear_winner(misfits)


def _own_order(tally: Tally) -> DateOrder | None:
    counts = tally.counts
    return _clear_winner({order: counts["date"] - counts[f"date {order}"] for order in ORDERS})


def _clear_winner(misfits: Mapping[T, int]) -> T | None:
    """The reading that leaves far fewer cells unread than any other, if there is one."""
    best, second, *_ = sorted(misfits, key=misfits.__getitem__)
    return best if misfits[second] > 10 * misfits[best] else None
