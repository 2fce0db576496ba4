"""Numbers as people write them: 1.234,5  $1,234.50  (12)  7 %  1'000."""

import re
from functools import cached_property
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from emberfit.ingest.cells.masks import Mask, among, cast_all, groups, mask, matches, only, present

CURRENCY = "currency "

_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|SEK|NOK|DKK|PLN|CZK|kr|zł|Kč"
MONEY = rf"(?:US|[ACR])?[$€£¥₹₩₽₺₪¢]|{_CODES}"
_BOUND = "[<>≤≥]=?"
_FLAGS = "b?c?d?e?f?i?n?p?r?s?u?z?"
"""Eurostat's, such as p for provisional, which it writes in this order."""
_WRITTEN = (
    rf"^(?P<bound>{_BOUND}|) ?(?P<open>[-+(]?) ?(?P<before>{MONEY}|) ?(?P<sign>[-+(]?)"
    r"(?P<body>[.,]?\d(?:[\d.,' ]*[\d.])?(?:[eE][-+]?\d+)?|(?i:inf|infinity|nan))"
    rf"(?: ?(?P<after>{MONEY}|%|)(?P<close>[-)]?)| (?P<flags>{_FLAGS}))$"
)
_NAMED_BOUND = rf"^{_BOUND} ?(?i:lo[dqr]|[lu]loq|m?[dr]l|mrl)$"
"""Beyond a limit of detection that is not given: <LOD."""
_PLAIN_SIGNS = {"−": "-", "–": "-", "\u2019": "'"}
_SPACED_THOUSANDS = r"^[1-9]\d{0,2}([ ']\d{3})+([.,]\d+)?$"
_VALID = {
    ".": r"(?i)^((\d*|[1-9]\d{0,2}(,\d\d)*(,\d{3})+)(\.\d*)?(e[-+]?\d+)?|[a-z]+)$",
    ",": r"(?i)^((\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?(e[-+]?\d+)?|[a-z]+)$",
}
_OTHER_MARK = {".": ",", ",": "."}
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_LARGEST_INTEGER = str(2**63 - 1)


def is_number(cell: str) -> bool:
    """For a single cell, under either decimal mark."""
    plain = normalize("NFKC", cell).translate(str.maketrans(_PLAIN_SIGNS))
    if not (parts := re.match(_WRITTEN, plain)):
        return False
    body = parts["body"]
    return any(re.match(pattern, body) for pattern in (_SPACED_THOUSANDS, *_VALID.values()))


def plain_numbers(cells: pa.Array) -> tuple[pa.Array, str | None] | None:
    """The quick way, for cells that are all bare numbers: their values and their decimal mark."""
    if (integers := cast_all(cells, pa.int64())) is not None:
        zero_first = cells.filter(pc.starts_with(cells, "0"))
        is_padded = pc.any(pc.greater(pc.binary_length(zero_first), 1)).as_py()
        return None if is_padded else (integers, None)
    mark, values = ".", cast_all(cells, pa.float64())
    if values is None and _shows_mark(cells, ",") and not matches(cells, r"\.").any():
        mark, values = ",", cast_all(pc.replace_substring(cells, ",", "."), pa.float64())
    if values is None:
        return None
    is_certain = _shows_mark(cells, mark) or _shows_mark(
        cells.filter(pc.not_equal(values, pc.floor(values))), mark
    )
    return (values, mark) if is_certain else None


def _shows_mark(cells: pa.Array, mark: str) -> bool:
    """Whether one of the first cells has the mark where it cannot separate thousands."""
    first = filter(None, cells[:32].to_pylist())
    return any(mark in cell and not _EITHER.fullmatch(cell) for cell in first)


class Numbers:
    """Any cells, read under both decimal marks."""

    def __init__(self, cells: pa.Array) -> None:
        for fancy, plain in _PLAIN_SIGNS.items():
            cells = pc.replace_substring(cells, fancy, plain)
        self._cells, self._parts = cells, groups(cells, _WRITTEN)
        body = self._parts["body"]
        closed_up = pc.replace_substring_regex(body, "[ ']", "")
        body = pc.if_else(matches(body, _SPACED_THOUSANDS), closed_up, body)
        self._signs = _joined(*(self._parts[name] for name in ("open", "sign", "close")))
        self._body = only(body, among(self._signs, ("", "+", "-", "()")))

    @cached_property
    def _valid(self) -> dict[str, Mask]:
        return {mark: matches(self._body, pattern) for mark, pattern in _VALID.items()}

    def spellings(self) -> dict[str, Mask]:
        """Which cells show each trait that bears on the column's type."""
        is_bound = matches(self._parts["bound"], ".")
        body = only(self._body, ~is_bound)
        valid = {mark: cells & ~is_bound for mark, cells in self._valid.items()}
        number = valid["."] | valid[","]
        traits = {"bound": is_bound | matches(self._cells, _NAMED_BOUND)}
        if not number.any():
            return traits
        traits |= {
            "number": number,
            "flagged": number & matches(self._parts["flags"], "."),
            "padded": matches(body, r"^0\d+$"),
            "hundreds": matches(body, r"^[1-9]\d\d$"),
            "long": _too_long(body),
            "percent": number & among(self._parts["after"], ["%"]),
        }
        for mark in _VALID:
            has_mark = mask(pc.match_substring(body, mark))
            traits[f"number{mark}"] = valid[mark]
            traits[f"fraction{mark}"] = valid[mark] & (has_mark | matches(body, "[a-zA-Z]"))
            traits[f"either{mark}"] = valid["."] & valid[","] & has_mark
        money = only(_joined(self._parts["before"], self._parts["after"]), number)
        for symbol in set(money.unique().to_pylist()) - {None, "", "%"}:
            traits[CURRENCY + symbol] = among(money, [symbol])
        return traits

    def values(self, mark: str, kind: pa.DataType) -> pa.Array:
        """Null where a cell is no number of this kind. Marks are dropped: 7%, <7 and 7 p are 7."""
        digits = pc.replace_substring(only(self._body, self._valid[mark]), _OTHER_MARK[mark], "")
        digits = pc.replace_substring(digits, mark, ".")
        if kind == pa.int64():
            digits = groups(digits, r"^0*(?P<whole>\d+)(?:\.0*)?$")["whole"]
            digits = only(digits, present(digits) & ~_too_long(digits))
        size = digits.cast(kind)
        return pc.if_else(among(self._signs, ("-", "()")), pc.negate(size), size)


def _too_long(digits: pa.Array) -> Mask:
    nineteen = matches(digits, r"^\d{19}$") & mask(pc.greater(digits, _LARGEST_INTEGER))
    return nineteen | matches(digits, r"^\d{20,}$")


def _joined(*parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
