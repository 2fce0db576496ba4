"""Dates and times as people write them: 31/01/2024, Jan 31, 2024 2:05 PM, 2024-01-31T14:05Z."""

import re
from datetime import date, datetime
from functools import cached_property, lru_cache
from typing import get_args
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from emberfit.dataset.columns import MICROS_PER_DAY
from emberfit.ingest.cells.masks import Mask, among, cast_all, groups, matches, only, present
from emberfit.spec.data import DateOrder

ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
UTC = pa.timestamp("us", "UTC")

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
EXACT_MONTH = "(?:sept|" + "|".join(f"{m[:3]}(?:{m[3:]})?" for m in _MONTH_NAMES.split()) + ")"
"""With only two digits beside it, or else Junction-12 would be a date."""
_PART = rf"(?:\d{{1,4}}(?:st|nd|rd|th)?|{_MONTH})"
_DAY = rf"{_PART}(?:[-/., ]{{1,2}}{_PART}){{2}}|\d\d?{_MONTH}\d{{4}}|(?:19|20)\d{{6}}"
_MONTH_AND_YEAR = (
    rf"(?:19|20)\d\d[-M][01]\d|[01]\d/(?:19|20)\d\d|{_MONTH}[- ]\d{{4}}|{EXACT_MONTH}[-/']\d\d"
)
_WRITTEN = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
    rf"(?P<day>{_DAY}|{_MONTH_AND_YEAR})"
    r"(?:(?:[T_:]|,? +)(?P<clock>\d\d?[:.][0-5]\d(?:[:.][0-5]\d(?:[.,]\d+)?)?"
    r"|[0-2]\d[0-5]\d(?:[0-5]\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?(?P<sign>[-+])(?P<hours>[01]\d):?(?P<minutes>[0-5]\d)?)?)?$"
)
_CLOCK = (
    r"^(?P<hour>\d\d?)[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?$"
)
_FORMATS = {
    "Ynn": "%Y %m %d",
    "Yn": "%Y %m",
    "Ybn": "%Y %b %d",
    "nbY": "%d %b %Y",
    "nbn": "%d %b %y",
    "bnY": "%b %d %Y",
    "bnn": "%b %d %y",
    "bY": "%b %Y",
    "bn": "%b %y",
    "nY": "%m %Y",
}
"""By the shape of a day's parts: Y is four digits, n is fewer, and b is a month's name."""
_ORDERED_FORMATS = {
    "dmy": {"nnY": "%d %m %Y", "nnn": "%d %m %y"},
    "mdy": {"nnY": "%m %d %Y", "nnn": "%m %d %y"},
    "ymd": {"nnn": "%y %m %d"},
}


def is_date(cell: str) -> bool:
    """For a single cell, in any order of day and month."""
    parts = re.match(_WRITTEN, normalize("NFKC", cell))
    return bool(parts and any(_day(parts["day"], order) for order in ORDERS))


def plain_dates(cells: pa.Array) -> tuple[pa.Array, None] | None:
    """The quick way, for cells that are all ISO 8601 and of one kind. They have no decimal mark."""
    casts = (cast_all(cells, kind) for kind in (pa.date32(), pa.timestamp("us"), UTC))
    return next(((dates, None) for dates in casts if dates is not None), None)


class Dates:
    """Any cells, read under each order of day, month and year."""

    def __init__(self, cells: pa.Array) -> None:
        self._parts = groups(cells, _WRITTEN)
        self._days = self._parts["day"].dictionary_encode()

    def spellings(self) -> dict[str, Mask]:
        """Which cells show each trait that bears on the column's type."""
        if not len(self._days.dictionary) or _are_days_of_a_month(self._days.dictionary):
            return {}
        days = {order: self._day_numbers(order) for order in ORDERS}
        # 31/01/24 could be 24 January 2031, but people put a short year first only with hyphens.
        is_plausible = matches(self._parts["day"], r"^\d\d-\d\d-\d\d$|^\d{4}|[a-zA-Z]")
        days["ymd"] = np.where(is_plausible, days["ymd"], np.nan)
        readings = np.array(list(days.values()))
        valid = ~np.isnan(readings).all(axis=0)
        return {
            "date": valid,
            **{f"date {order}": ~np.isnan(found) for order, found in days.items()},
            "either date": np.fmax.reduce(readings) > np.fmin.reduce(readings),
            "clock": valid & matches(self._parts["clock"], "."),
            "zone": valid & matches(self._parts["zone"], "."),
        }

    def values(self, order: DateOrder) -> pa.Array:
        """Timestamps, null where a cell is none. A time without a zone stays as it is written."""
        days = self._day_numbers(order)
        micros = np.nan_to_num(days).astype(np.int64) * MICROS_PER_DAY + self._clock[0]
        return only(pa.array(micros, UTC), ~np.isnan(days))

    def _day_numbers(self, order: DateOrder) -> NDArray[np.float64]:
        distinct = [_day(text, order) for text in self._days.dictionary.to_pylist()]
        days = pa.array(distinct, pa.date32()).cast(pa.int32()).take(self._days.indices)
        return only(days, self._clock[1]).cast(pa.float64()).to_numpy(zero_copy_only=False)

    @cached_property
    def _clock(self) -> tuple[NDArray[np.int64], Mask]:
        """Microseconds from the day's start in UTC, and whether the hour exists."""
        parts = self._parts | groups(self._parts["clock"], _CLOCK)
        hour, minute, second, hours, minutes = (
            _digits(parts[name]) for name in ("hour", "minute", "second", "hours", "minutes")
        )
        half = pc.utf8_lower(parts["half"])
        has_half = among(half, ("am", "pm"))
        exists = present(parts["day"]) & np.where(has_half, hour <= 12, hour <= 24)
        hour = np.where(has_half, hour % 12 + 12 * among(half, ["pm"]), hour)
        offset = (hours * 60 + minutes) * np.where(among(parts["sign"], ["-"]), -1, 1)
        fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(parts["fraction"], 6, "0"), 0, 6)
        return ((hour * 60 + minute - offset) * 60 + second) * 1_000_000 + _digits(fraction), exists


def _are_days_of_a_month(days: pa.Array) -> bool:
    """Jan-15 is a month of 2015, unless the numbers run from 01 to about 31."""
    parts = groups(days, r"^(?P<month>[a-zA-Z]+)\W(?P<number>\d\d)$")
    numbers = set(parts["number"].drop_null().to_pylist())
    return len(numbers) >= 28 and "01" <= min(numbers) <= max(numbers) <= "31"


def _digits(cells: pa.Array) -> NDArray[np.int64]:
    return pc.utf8_lpad(cells.fill_null(""), 1, "0").cast(pa.int64()).to_numpy()


@lru_cache(maxsize=2**17)
def _day(text: str, order: DateOrder) -> date | None:
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)
    found = re.findall(r"(\d+)(?:st|nd|rd|th)?|([a-z]{3})[a-z]*", text.lower())
    parts = [digits or month for digits, month in found]
    shape = "".join("b" if part.isalpha() else "Y" if len(part) == 4 else "n" for part in parts)
    try:
        spelling = _FORMATS.get(shape) or _ORDERED_FORMATS[order][shape]
        return datetime.strptime(" ".join(parts), spelling).date()
    except (KeyError, ValueError):
        return None
