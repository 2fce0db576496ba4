"""Typing a side table's cells, and numbering keys so that their spelling does not matter."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from emberfit.dataset.columns import folded
from emberfit.errors import DataError, did_you_mean
from emberfit.ingest.cells.column import Tally, as_text
from emberfit.ingest.cells.dates import UTC
from emberfit.ingest.cells.decide import Decision, Locale, Role, decide, without_units
from emberfit.ingest.cells.spelling import positions_in, spelling_key
from emberfit.ingest.convert import TypedRows
from emberfit.ingest.rules import Rules
from emberfit.ingest.small_table import SmallTable


@dataclass(frozen=True)
class TypedTable:
    rows: pa.Table
    decision: Decision
    tallies: dict[str, Tally]

    @classmethod
    def of(cls, table: SmallTable, roles: Mapping[str, Role], rules: Rules, locale: Locale) -> Self:
        """The rows' `locale` settles only what the table's own cells leave open."""
        require_columns(table, roles)
        cells = {
            name: rules.cells(name, table.cells[folded(name)].combine_chunks(), table.typed)
            for name in roles
        }
        tallies = {name: own.tally() for name, own in cells.items()}
        own = Locale(points_are_decimal=locale.decimal != ",", percent=rules.data.percent)
        if (decision := decide(tallies, roles, own)).doubts:
            decision = decide(tallies, roles, replace(locale, percent=own.percent))
        for name, doubt in decision.doubts.items():
            if roles[name].declared or roles[name].time or not roles[name].lossless:
                raise DataError(f"{table.location}: {doubt}")
        typed = TypedRows(rules, cells, decision.formats, len(table.cells))
        for name, failed in typed.failed.items():
            for row in np.flatnonzero(failed)[:1]:
                raise DataError(
                    f"{table.location}, row {row + 1}: {typed.reasons(name)[row]}. Correct it or, "
                    "if it means missing, list it in data.missing."
                )
        return cls(pa.table(typed.values), decision, without_units(tallies, decision.units))


def require_columns(table: SmallTable, names: Iterable[str]) -> None:
    for name in names:
        if folded(name) not in table.names:
            choices = did_you_mean(name, table.names.values())
            raise DataError(f"{table.location} has no column {name!r}. {choices}")


class Spellings:
    """A column's distinct values. Those that are alike share a number, from 0 up to `len`."""

    def __init__(self, values: pa.ChunkedArray) -> None:
        self.known: list[str] = _texts(values).unique().drop_null().to_pylist()
        firsts: dict[object, int] = {}
        codes = [firsts.setdefault(spelling_key(text), at) for at, text in enumerate(self.known)]
        self._codes = np.array([*codes, -1])

    def __len__(self) -> int:
        return len(self.known)

    def codes(self, values: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """−1 for a value that is missing, or unlike all of these."""
        return self._codes[positions_in(self.known, _texts(values))]


def _texts(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A date equals its midnight."""
    return as_text(values.cast(UTC) if pa.types.is_temporal(values.type) else values)
