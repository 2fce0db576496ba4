"""A run of one column's cells: what they look like, and their values once the type is decided."""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.ingest.cells.dates import ORDERS, UTC, Dates, plain_dates
from emberfit.ingest.cells.masks import Mask, among, cast_all, mask, matches, only, present
from emberfit.ingest.cells.numbers import Numbers, plain_numbers
from emberfit.ingest.cells.units import Quantities, has_other_marks, unit_key
from emberfit.spec.data import ColumnType, DateOrder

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
STORED_AS_TEXT = "stored as text"

_PLACEHOLDER = r"^(none|--?|–|—|\.{1,3}|:( [a-z]{1,3})?)$"
"""Missing among numbers and dates; among words they may be a category."""
_TRUE, _FALSE = ("true", "yes"), ("false", "no")
_TIME_OF_DAY = r"(?i)^\d\d?(:\d\d|[:.]\d\d[:.]\d\d([.,]\d+)?) ?([ap]m)?$"
_EXACT_IN_A_DOUBLE = 2**53


@dataclass(frozen=True)
class ColumnFormat:
    """How to read a column."""

    type: ColumnType
    decimal: str = "."
    date_order: DateOrder = "dmy"
    zoned: bool = False
    """Its times are instants, and not readings of a clock in some unnamed place."""
    clock: str | None = None
    """The column that holds its time of day."""
    bare_scale: float = 1
    percent_scale: float = 1
    """Factors for numbers without and with a percent sign, which bring both to one unit."""
    unit: str | None = None
    """The unit of measure that may follow its numbers."""


@dataclass
class Tally:
    """How many cells show each trait. The tallies of a file's fragments add up to the file's."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)
    """Some of the distinct cells that are neither numbers nor dates."""
    largest: Counter[str] = field(default_factory=Counter)
    """The magnitude of the largest `bare` number, and of the largest `percent`."""
    units: dict[str, str] = field(default_factory=dict)
    """By its key, a spelling of each unit of measure that follows a number."""
    stripped: Self | None = None
    """The tally of the same cells without those units, if there are any."""

    def add(self, other: Self) -> None:
        if self.stripped or other.stripped:
            self.stripped = self.stripped or deepcopy(self)
            self.stripped.add(other.stripped or other)
            del self.stripped.counts[STORED_AS_TEXT]  # no format has a type for 74 bhp
        self.units = other.units | self.units
        self.counts.update(other.counts)
        self.largest |= other.largest
        self.examples = other.examples | self.examples
        self.words = list(dict.fromkeys(self.words + other.words))[: FEW_WORDS + 1]


@dataclass(eq=False)
class Cells:
    written: pa.Array
    """Text, or values that a typed format gave."""
    missing: tuple[str, ...] = MISSING
    typed: bool = False
    """The format has types, so any text is text by its writer's choice."""
    compact_dates: bool = False
    """Integers such as 20240131 may be dates."""

    def tally(self) -> Tally:
        if self._plain is None or self._needs_a_close_look(self._plain[0]):
            found = self._with_units(self._tally_closely())
        else:
            values, mark = self._plain
            count = len(values) - values.null_count
            found = Tally(Counter(dict.fromkeys(_traits(values.type, mark), count)))
            found.largest.update({"bare": self._largest})
        if self.typed and self._is_text:
            found.counts[STORED_AS_TEXT] = found.counts["cells"]
        return found

    def _with_units(self, found: Tally) -> Tally:
        """Whether units count is decided from the whole input, so both readings are tallied."""
        if units := self._quantities.units():
            bare = self._without(list(units))
            found.units, found.stripped = units, bare._tally_closely()
            found.counts["with unit"] = int(self._weights[self._quantities.has_both].sum())
        return found

    def _without(self, unit_keys: list[str]) -> "Cells":
        cells = self._quantities.without(unit_keys).take(self._distinct.indices)
        return Cells(cells, ("", *self.missing))

    def _needs_a_close_look(self, values: pa.Array) -> bool:
        """Integers may be dates such as 20240131, and doubles may have lost digits."""
        if values.type == pa.int64():
            return self.compact_dates and 19e6 < self._largest < 21e6
        return self._is_text and self._largest >= _EXACT_IN_A_DOUBLE

    @cached_property
    def _largest(self) -> float:
        return _magnitude(self._plain[0]) if self._plain else 0

    def _tally_closely(self) -> Tally:
        """Look at every distinct cell, with no short cut for plain ones."""
        distinct = self._distinct.dictionary
        traits = self._numbers.spellings() | self._dates.spellings()
        traits["boolean"] = among(self._lowered, _TRUE + _FALSE)
        traits["cells"] = ~matches(self._lowered, _PLACEHOLDER)
        traits["time of day"] = matches(distinct, _TIME_OF_DAY)
        traits["wide"] = matches(distinct, r"^[-+]?\d{16}")
        traits["other marks"] = has_other_marks(self._simplified)
        is_value = traits.get("number", False) | traits.get("date", False)
        shown = {trait: cells for trait, cells in traits.items() if cells.any()}
        return Tally(
            Counter({trait: int(self._weights[cells].sum()) for trait, cells in shown.items()}),
            {trait: distinct[cells.argmax()].as_py() for trait, cells in shown.items()},
            distinct.filter(traits["cells"] & ~np.asarray(is_value))[: FEW_WORDS + 1].to_pylist(),
            self._magnitudes() if "number" in shown else Counter(),
        )

    def _magnitudes(self) -> Counter[str]:
        values = pc.coalesce(*(self._numbers.values(mark, pa.float64()) for mark in ".,"))
        notations = {"percent": self._has_percent, "bare": ~self._has_percent}
        return Counter({name: _magnitude(values.filter(own)) for name, own in notations.items()})

    def read(self, fmt: ColumnFormat) -> tuple[pa.Array, Mask]:
        """The values, and which cells are neither such a value nor missing."""
        if fmt.unit and self._is_text:
            return self._without([unit_key(fmt.unit)])._read_bare(replace(fmt, unit=None))
        values, failed = self.convert(fmt)
        if fmt.type == "number":
            values = only(values, mask(pc.is_finite(values)))
        values = self._without_codes(values)
        if fmt.bare_scale != fmt.percent_scale:
            scales = pa.array(np.where(self._has_percent, fmt.percent_scale, fmt.bare_scale))
            values = pc.multiply(values, scales.take(self._distinct.indices))
        return values, failed

    def _read_bare(self, fmt: ColumnFormat) -> tuple[pa.Array, Mask]:
        """With no mark dropped: among numbers in bhp, the letters of 55 ps are not flags."""
        values, failed = self.read(fmt)
        is_other = mask(pa.array(has_other_marks(self._simplified)).take(self._distinct.indices))
        return only(values, ~is_other), failed | is_other

    def convert(self, fmt: ColumnFormat) -> tuple[pa.Array, Mask]:
        """As `read`, but infinities and numeric codes for a missing value stay what they are."""
        if (values := self._quickly(fmt)) is not None:
            return values, np.zeros(len(values), bool)
        return self._spread(self._closely(fmt))

    def times_of_day(self) -> tuple[pa.Array, Mask]:
        """The time since midnight, which is 0 for an empty cell, and the cells that are no time."""
        moments = Dates(pc.binary_join_element_wise("1970-01-01", self._simplified, " "))
        micros, failed = self._spread(moments.values("ymd").cast(pa.int64()))
        return micros.fill_null(0).cast(pa.duration("us")), failed

    def _spread(self, distinct: pa.Array) -> tuple[pa.Array, Mask]:
        """From a value for each distinct cell to one for each cell, and the cells without one."""
        unread = pa.array(~present(distinct) & ~matches(self._lowered, _PLACEHOLDER))
        return distinct.take(self._distinct.indices), mask(unread.take(self._distinct.indices))

    def _quickly(self, fmt: ColumnFormat) -> pa.Array | None:
        if fmt.type == "text":
            return self.text
        if self._plain is None:
            return None
        values, mark = self._plain
        kind = ARROW_TYPES[fmt.type]
        if mark not in (None, fmt.decimal):
            return None
        widens = (values.type, kind) == (pa.int64(), pa.float64()) or (
            kind == UTC and pa.types.is_temporal(values.type)
        )
        return values.cast(kind, safe=False) if values.type == kind or widens else None

    def _closely(self, fmt: ColumnFormat) -> pa.Array:
        """A value for each distinct cell."""
        kind = ARROW_TYPES[fmt.type]
        if fmt.type == "boolean":
            true = among(self._lowered, (*_TRUE, "t", "y", "1", "1.0", "1,0"))
            false = among(self._lowered, (*_FALSE, "f", "n", "0", "0.0", "0,0"))
            return only(pa.array(true), true | false)
        if fmt.type in ("date", "timestamp"):
            return self._dates.values(fmt.date_order).cast(kind)
        return self._numbers.values(fmt.decimal if self._is_text else ".", kind)

    def _without_codes(self, values: pa.Array) -> pa.Array:
        """Codes are also matched by value, so that -200 finds -200,0."""
        if values.type in (pa.string(), pa.bool_()):
            return values
        for written in set(self.missing).difference(MISSING):
            if (code := cast_all(pa.array([written.removesuffix(".0")]), values.type)) is not None:
                values = only(values, ~mask(pc.equal(values, code[0])))
        return values

    @property
    def _is_text(self) -> bool:
        return self.written.type == pa.string()

    @cached_property
    def _plain(self) -> tuple[pa.Array, str | None] | None:
        """The values and their decimal mark, if a plain cast reads all cells beyond doubt."""
        if not self._is_text:
            return self.written, None
        return _plainly(self.written) or _plainly(self.text)

    @cached_property
    def text(self) -> pa.Array:
        cells = _normalized(pc.utf8_trim_whitespace(as_text(self.written)), "NFC")
        return only(cells, ~among(cells, self.missing))

    @cached_property
    def _distinct(self) -> pa.DictionaryArray:
        return self.text.dictionary_encode()

    @cached_property
    def _weights(self) -> np.ndarray:
        """How often each distinct cell occurs."""
        distinct = self._distinct
        return np.bincount(distinct.indices.drop_null(), minlength=len(distinct.dictionary))

    @cached_property
    def _simplified(self) -> pa.Array:
        """The distinct cells, with thin spaces and full-width digits made plain."""
        return _normalized(self._distinct.dictionary, "NFKC")

    @cached_property
    def _lowered(self) -> pa.Array:
        return pc.ascii_lower(self._distinct.dictionary)

    @cached_property
    def _has_percent(self) -> Mask:
        return matches(self._simplified, "%")

    @cached_property
    def _numbers(self) -> Numbers:
        return Numbers(self._simplified)

    @cached_property
    def _quantities(self) -> Quantities:
        return Quantities(self._simplified)

    @cached_property
    def _dates(self) -> Dates:
        return Dates(self._simplified)


def as_text(values: pa.Array) -> pa.Array:
    """A whole double is written in full: pandas holds a column of codes so if it has gaps."""
    texts = values.cast(pa.string())
    if not pa.types.is_floating(values.type):
        return texts
    is_whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**63))
    return pc.coalesce(pc.if_else(is_whole, values, None).cast(pa.int64()).cast(pa.string()), texts)


def _magnitude(values: pa.Array) -> float:
    if values.type not in (pa.int64(), pa.float64()):
        return 0
    floats = values.to_numpy(zero_copy_only=False)
    return max(abs(end.reduce(floats, initial=0).item()) for end in (np.fmin, np.fmax))


def _plainly(cells: pa.Array) -> tuple[pa.Array, str | None] | None:
    return plain_numbers(cells) or plain_dates(cells)


def _normalized(cells: pa.Array, form: str) -> pa.Array:
    is_ascii = pc.all(pc.string_is_ascii(cells), min_count=0).as_py()
    return cells if is_ascii else pc.utf8_normalize(pc.replace_substring(cells, "\xa0", " "), form)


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
