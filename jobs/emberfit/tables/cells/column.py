"""A run of one column's cells: what they look like, and their values once the type is decided."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.spec.data import DateOrder
from emberfit.tables.cells.dates import ORDERS, UTC, Dates, plain_dates
from emberfit.tables.cells.masks import Mask, among, cast_all, mask, only, present
from emberfit.tables.cells.numbers import Numbers, plain_numbers
from emberfit.tables.columns import ColumnType

ARROW_TYPES: dict[ColumnType, pa.DataType] = {
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": UTC,
    "text": pa.string(),
}
MISSING = (
    *("", "NA", "N/A", "n/a", "na", "n.a.", "#N/A", "<NA>", "NULL", "Null", "null", "\\N"),
    *("NaN", "nan", "NaT", "?"),
)
FEW_WORDS = 3

_PLACEHOLDERS = ("none", "-", "--", "–", "—", ".")
"""Missing among numbers and dates; among words they may be a category."""
_TRUE, _FALSE = ("true", "yes"), ("false", "no")


@dataclass(frozen=True)
class Form:
    """How to read a column."""

    type: ColumnType
    decimal: str = "."
    date_order: DateOrder = "dmy"
    zoned: bool = False
    """Its times are instants, and not readings of a clock in some unnamed place."""


@dataclass
class Tally:
    """How many cells show each trait. The tallies of a file's pieces add up to the file's."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)
    """Some of the distinct cells that are neither numbers nor dates."""

    def add(self, other: Self) -> None:
        self.counts.update(other.counts)
        self.examples = other.examples | self.examples
        self.words = list(dict.fromkeys(self.words + other.words))[: FEW_WORDS + 1]


class Cells:
    """Text, or values that a typed format gave. `missing` are the values that stand for none."""

    def __init__(self, cells: pa.Array, missing: tuple[str, ...] = MISSING) -> None:
        self._cells, self._missing = cells, missing

    def tally(self, compact_dates: bool = False) -> Tally:
        """`compact_dates` also looks at whether integers such as 20240131 are dates."""
        if self._plain is None:
            return self._tally_closely()
        values, mark = self._plain
        is_integer = values.type == pa.int64()
        if compact_dates and is_integer and 19e6 < (pc.max(values).as_py() or 0) < 21e6:
            return self._tally_closely()
        count = len(values) - values.null_count
        return Tally(Counter(dict.fromkeys(_traits(values.type, mark), count)))

    def _tally_closely(self) -> Tally:
        """Look at every distinct cell, with no short cut for plain ones."""
        distinct = self._distinct.dictionary
        weights = np.bincount(self._distinct.indices.drop_null(), minlength=len(distinct))
        traits = self._numbers.spellings() | self._dates.spellings()
        traits["boolean"] = among(self._lowered, _TRUE + _FALSE)
        traits["cells"] = ~among(self._lowered, _PLACEHOLDERS)
        is_value = traits.get("number", False) | traits.get("date", False)
        shown = {trait: cells for trait, cells in traits.items() if cells.any()}
        return Tally(
            Counter({trait: int(weights[cells].sum()) for trait, cells in shown.items()}),
            {trait: distinct[cells.argmax()].as_py() for trait, cells in shown.items()},
            distinct.filter(traits["cells"] & ~np.asarray(is_value))[: FEW_WORDS + 1].to_pylist(),
        )

    def read(self, form: Form) -> tuple[pa.Array, Mask]:
        """The values, and which cells are neither such a value nor missing."""
        values, failed = self._quickly(form), np.zeros(len(self._cells), bool)
        if values is None:
            distinct = self._closely(form)
            unread = pa.array(~present(distinct) & ~among(self._lowered, _PLACEHOLDERS))
            values = distinct.take(self._distinct.indices)
            failed = mask(unread.take(self._distinct.indices))
        if form.type == "number":
            values = only(values, mask(pc.is_finite(values)))
        return self._without_codes(values), failed

    def _quickly(self, form: Form) -> pa.Array | None:
        if form.type == "text":
            return self._text
        if self._plain is None:
            return None
        values, mark = self._plain
        kind = ARROW_TYPES[form.type]
        if mark not in (None, form.decimal):
            return None
        widens = (values.type, kind) == (pa.int64(), pa.float64()) or (
            kind == UTC and pa.types.is_temporal(values.type)
        )
        return values.cast(kind, safe=False) if values.type == kind or widens else None

    def _closely(self, form: Form) -> pa.Array:
        """A value for each distinct cell."""
        kind = ARROW_TYPES[form.type]
        if form.type == "boolean":
            true = among(self._lowered, (*_TRUE, "t", "y", "1", "1.0", "1,0"))
            false = among(self._lowered, (*_FALSE, "f", "n", "0", "0.0", "0,0"))
            return only(pa.array(true), true | false)
        if form.type in ("date", "timestamp"):
            return self._dates.values(form.date_order).cast(kind)
        return self._numbers.values(form.decimal if self.is_text else ".", kind)

    def _without_codes(self, values: pa.Array) -> pa.Array:
        """Codes are also matched by value, so that -200 finds -200,0."""
        codes = [cast_all(pa.array([c]), values.type) for c in self._missing if c not in MISSING]
        for code in codes:
            if code is not None:
                values = only(values, ~mask(pc.equal(values, code[0])))
        return values

    @property
    def is_text(self) -> bool:
        return self._cells.type == pa.string()

    @cached_property
    def _plain(self) -> tuple[pa.Array, str | None] | None:
        """The values and their decimal mark, if a plain cast reads all cells beyond doubt."""
        if not self.is_text:
            return self._cells, None
        return _plainly(self._cells) or _plainly(self._text)

    @cached_property
    def _text(self) -> pa.Array:
        cells = _normalized(pc.utf8_trim_whitespace(self._cells.cast(pa.string())), "NFC")
        return only(cells, ~among(cells, self._missing))

    @cached_property
    def _distinct(self) -> pa.DictionaryArray:
        return self._text.dictionary_encode()

    @cached_property
    def _simplified(self) -> pa.Array:
        """The distinct cells, with no-break spaces and full-width digits made plain."""
        return _normalized(self._distinct.dictionary, "NFKC")

    @cached_property
    def _lowered(self) -> pa.Array:
        return pc.ascii_lower(self._distinct.dictionary)

    @cached_property
    def _numbers(self) -> Numbers:
        return Numbers(self._simplified)

    @cached_property
    def _dates(self) -> Dates:
        return Dates(self._simplified)


def _plainly(cells: pa.Array) -> tuple[pa.Array, str | None] | None:
    if numbers := plain_numbers(cells):
        return numbers
    dates = plain_dates(cells)
    return None if dates is None else (dates, None)


def _normalized(cells: pa.Array, form: str) -> pa.Array:
    is_ascii = pc.all(pc.string_is_ascii(cells), min_count=0).as_py()
    return cells if is_ascii else pc.utf8_normalize(cells, form)


def _traits(kind: pa.DataType, mark: str | None) -> list[str]:
    """What a close look would say of plain cells of this type."""
    if kind == pa.bool_():
        return ["cells", "boolean"]
    if pa.types.is_temporal(kind):
        clock = ["clock"] * pa.types.is_timestamp(kind) + ["zone"] * (kind == UTC)
        return ["cells", "date", *(f"date {order}" for order in ORDERS), *clock]
    marks = [mark] if mark else [".", ","]
    traits = ["number"] if kind == pa.int64() else ["number", "fraction"]
    return ["cells", "number", *(trait + each for trait in traits for each in marks)]
