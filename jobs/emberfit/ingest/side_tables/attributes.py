"""data.join: a table with at most one row for each key, whose other columns the rows get."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from emberfit.dataset.columns import folded
from emberfit.errors import DataError
from emberfit.ingest.cells.decide import Locale, Role
from emberfit.ingest.cells.masks import present
from emberfit.ingest.rules import Rules
from emberfit.ingest.side_tables.cells import Spellings, TypedTable
from emberfit.ingest.side_tables.plan import JoinPlan
from emberfit.ingest.small_table import SmallTable
from emberfit.spec.data import ColumnType


class Attributes:
    def __init__(self, plan: JoinPlan, table: pa.Table) -> None:
        self.plan, self.table = plan, table
        self._spellings = {key: Spellings(table[key]) for key in plan.keys}

    def positions(self, rows: pa.Table) -> np.ndarray:
        """Of each row's match in the table, or −1."""
        return self.index.get_indexer(self._codes(rows))

    def columns(self, rows: pa.Table) -> dict[str, pa.ChunkedArray]:
        found = self.positions(rows)
        at = pa.array(found, mask=found < 0)
        return {name: self.table[name].take(at) for name in self.plan.columns}

    def key_of(self, rows: pa.Table, row: int) -> str:
        values = {key: rows[key][row].as_py() for key in self.plan.keys}
        return ", ".join(f"{key} {'' if v is None else str(v)[:60]!r}" for key, v in values.items())

    @cached_property
    def index(self) -> pd.MultiIndex:
        return self._codes(self.table)

    def _codes(self, rows: pa.Table) -> pd.MultiIndex:
        codes = [own.codes(rows[key]) for key, own in self._spellings.items()]
        return pd.MultiIndex.from_arrays(codes)


def plan_join(table: SmallTable, types: Mapping[str, ColumnType], rules: Rules) -> JoinPlan:
    """`types` are those of the columns that the rows have so far."""
    keys = {name: kind for name, kind in types.items() if folded(name) in table.names}
    if not keys:
        raise DataError(
            f"{table.location} shares no column with {rules.data.train}, so there is nothing to "
            f"join on. Its columns are {', '.join(list(table.names.values())[:10])}: give its key "
            "the name that it has in the rows."
        )
    if rules.data.target in keys:
        raise DataError(
            f"{table.location} has the target, {rules.data.target!r}, and tables are joined on "
            "every column that they share with the rows. Remove or rename it there."
        )
    spelling, shared = rules.spelling(table.names.values()), set(map(folded, keys))
    columns = [spelling[name] for name in table.names if name not in shared]
    return JoinPlan(name=table.name, keys=keys, columns=columns)


def read_attributes(
    table: SmallTable, plan: JoinPlan, rules: Rules, locale: Locale
) -> tuple[Attributes, TypedTable]:
    roles = {name: _key_role(name, kind, rules) for name, kind in plan.keys.items()}
    roles |= {name: rules.role(name) for name in plan.columns}
    typed = TypedTable.of(table, roles, rules, locale)
    keyed = np.flatnonzero(np.logical_and.reduce([present(typed.rows[key]) for key in plan.keys]))
    found = Attributes(plan, typed.rows.take(keyed))
    for again in np.flatnonzero(repeats := found.index.duplicated())[:1]:
        first = found.index.get_indexer_for([found.index[again]]).min()
        raise DataError(
            f"{table.location}, rows {keyed[first] + 1} and {keyed[again] + 1}: "
            f"{found.key_of(found.table, again)} repeats, letter case and leading zeros aside "
            f"({repeats.sum():,} repeat(s) in all). A table of data.join has one row for each key. "
            "Remove the repeats or, if it lists events, name it in data.logs."
        )
    return found, typed


def _key_role(name: str, kind: ColumnType, rules: Rules) -> Role:
    """Whole numbers are matched as text, so a stray word among them is just another key."""
    if kind in ("date", "timestamp"):
        return Role(declared="timestamp", time=rules.is_time(name))
    return Role(declared="text" if kind == "integer" else kind)
