"""Numbers that are written with a unit of measure: 74 bhp  1,248 CC  3.5kg  12 m²  90 km/h."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from emberfit.ingest.cells.dates import EXACT_MONTH
from emberfit.ingest.cells.masks import Mask, among, groups, matches, only
from emberfit.ingest.cells.numbers import MONEY

MULTIPLIERS = r"k|K|M|B|(?i:mn|bn|thousand|[mb]illions?|lakhs?|lacs?|cr|crores?)"
"""Beside 5k, a bare 500 is not in the same unit."""

_NUMBER = r"(?:[<>≤≥]=? ?)?[-+−–]?[.,]?\d(?:[\d.,'\x{2019} ]*\d)?(?:[eE][-+]?\d+)?"
_WORD = r"(?:(?i:sq|cu|fl)\.? ?)?(?:°?\pL+[23]?\.?|°)"
_WRITTEN = rf"^(?P<number>{_NUMBER}|) ?(?P<unit>{_WORD}(?:[/·]\d* ?{_WORD})*)$"
_NO_UNIT = rf"^(?:{MONEY}|(?i:(?:st|nd|rd|th|[ap]\.?m|{EXACT_MONTH})\.?|e[23]))$"
"""What follows the digits of money, an ordinal, a time of day, a day of the year, or 1e3."""
_LARGE_PREFIX = r"\b[MP](?=(?i:w|wh|v|va|ev|hz|pa|j|n|ω|ohms?)\b)"
"""Mega and peta, before the units that are also used with milli and pico."""
_MOST_UNITS = 20
"""A column of codes such as 12ab has countless, and two are enough to show that."""


def unit_key(unit: str) -> str:
    """Equal for two spellings of a unit: BHP and bhp, sq.ft and sq ft, but not MW and mW."""
    marked = re.sub(_LARGE_PREFIX, r"large:\g<0>", unit)
    return re.sub(r"[ .]", "", marked.lower())


def has_other_marks(cells: pa.Array) -> Mask:
    """Cells with digits that are no bare number, such as 55 kW, 55 p, 55% or $55."""
    return matches(cells, r"\d") & ~matches(cells, rf"^(?:{_NUMBER})\.?$")


class Quantities:
    """Any cells, each split into a number and a unit if it has that form."""

    def __init__(self, cells: pa.Array) -> None:
        parts = groups(cells, _WRITTEN)
        self._cells, self._numbers = cells, parts["number"]
        self._units = only(parts["unit"], ~matches(parts["unit"], _NO_UNIT))
        self.has_both: Mask = matches(self._numbers, ".") & matches(self._units, ".")

    def units(self) -> dict[str, str]:
        """By its key, the first spelling of each unit that follows a number."""
        spellings = self._units.filter(self.has_both).unique()[:_MOST_UNITS].to_pylist()
        return {unit_key(unit): unit for unit in reversed(spellings)}

    def without(self, keys: list[str]) -> pa.Array:
        """The cells without these units. One that holds only the unit is left empty."""
        spellings = self._units.drop_null().unique().to_pylist()
        own = among(self._units, [unit for unit in spellings if unit_key(unit) in keys])
        return pc.if_else(own, self._numbers, self._cells)
