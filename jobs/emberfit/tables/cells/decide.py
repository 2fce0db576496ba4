"""Deciding each column's form from the tally of all its cells, or saying why that cannot be."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from emberfit.spec.data import ColumnType, DateOrder
from emberfit.tables.cells.column import FEW_WORDS, STORED_AS_TEXT, Form, Tally
from emberfit.tables.cells.dates import ORDERS
from emberfit.tables.cells.numbers import CURRENCY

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


@dataclass(frozen=True)
class Habits:
    """The spec's settings, or what other columns show, for a column that does not show its own."""

    decimal: str | None = None
    date_order: DateOrder | None = None
    points_are_decimal: bool = True
    """Whether 1.234 is a fraction when nothing says otherwise; not so beside semicolons."""


@dataclass
class Decision:
    forms: dict[str, Form] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    """Columns that are left as text because their meaning is open, and how to settle it."""
    habits: Habits = Habits()


def decide(tallies: Mapping[str, Tally], roles: Mapping[str, Role], given: Habits) -> Decision:
    kinds = {name: _kind(tally, roles[name]) for name, tally in tallies.items()}
    marks = {_own_mark(tallies[name]) for name in kinds if kinds[name] == "number"} - {None}
    orders = {_own_order(tallies[name]) for name in kinds if kinds[name] == "date"} - {None}
    shown = Habits(
        given.decimal or (marks.pop() if len(marks) == 1 else None),
        given.date_order or (orders.pop() if len(orders) == 1 else None),
        given.points_are_decimal and "," not in marks,
    )
    decision = Decision(habits=shown)
    for name, tally in tallies.items():
        found: Form | str = Form(kinds[name])
        if kinds[name] == "number":
            found = _number_form(name, tally, roles[name], given, shown)
        elif kinds[name] == "date":
            found = _date_form(name, tally, roles[name], given, shown)
        if isinstance(found, str):
            decision.doubts[name] = found
        decision.forms[name] = found if isinstance(found, Form) else Form("text")
    return decision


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


def _number_form(name: str, tally: Tally, role: Role, given: Habits, shown: Habits) -> Form | str:
    counts, examples = tally.counts, tally.examples
    money = sorted(trait for trait in counts if trait.startswith(CURRENCY))
    if len(money) > 1:
        cells = " and ".join(repr(examples[trait]) for trait in money[:2])
        return f"column {name!r} mixes currencies, as in {cells}. Convert it to one."
    if (
        counts["percent"]
        and counts["percent"] < counts["number"] * NEARLY_ALL
        and not role.declared
    ):
        return (
            f"column {name!r} mixes percentages such as {examples['percent']!r} with bare numbers, "
            f"which may be fractions. If they are percentages too, set data.types.{name}=number."
        )
    mark = given.decimal or _own_mark(tally) or _likely_mark(tally, shown)
    if not mark:
        example = examples.get("either,") or examples["either."]
        return (
            f"in column {name!r}, {example!r} may have a decimal mark or a thousands separator. "
            "Name the file's decimal mark: --set data.decimal=point, or data.decimal=comma."
        )
    if role.lossless and not role.declared and counts[f"number{mark}"] < counts["cells"]:
        return Form("text")
    is_whole = counts["number"] and not (counts[f"fraction{mark}"] or counts["long"])
    return Form(role.declared or ("integer" if is_whole else "number"), mark)


def _likely_mark(tally: Tally, shown: Habits) -> str | None:
    """For a column whose own cells do not tell."""
    counts = tally.counts
    if not counts["either,"]:
        return shown.decimal or ("." if shown.points_are_decimal or not counts["either."] else None)
    if counts[CURRENCY + "$"] or counts[CURRENCY + "£"]:
        return "."  # nobody writes $1,200 for a dollar and twenty cents
    # Beside 955, the comma of 1,046 looks like a separator, whatever the other columns use.
    return None if shown.decimal == "," and counts["hundreds"] else shown.decimal


def _date_form(name: str, tally: Tally, role: Role, given: Habits, shown: Habits) -> Form | str:
    counts = tally.counts
    order = given.date_order or _own_order(tally) or shown.date_order
    if not order and counts["either date"]:
        return (
            f"in column {name!r}, {tally.examples['either date']!r} may have its day or its month "
            "first. Set data.date_order to dmy or mdy (or ymd, for a short year first)."
        )
    order = order or max(ORDERS, key=lambda each: counts[f"date {each}"])
    kind: ColumnType = "timestamp" if "clock" in counts else "date"
    return Form(role.declared or kind, date_order=order, zoned=bool(counts["zone"]))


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
