"""A spec's side tables together. Training and every way of scoring add their columns here."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import pyarrow as pa
from upath import UPath

from emberfit.dataset.columns import folded
from emberfit.dataset.partitions import partition_path, read_partition, write_partition
from emberfit.errors import DataError, SpecError
from emberfit.ingest.cells.column import ColumnFormat, Tally
from emberfit.ingest.cells.decide import Decision
from emberfit.ingest.formats.fragment import check_names
from emberfit.ingest.rules import Rules
from emberfit.ingest.side_tables.attributes import Attributes, plan_join, read_attributes
from emberfit.ingest.side_tables.logs import Log, kinds_in, read_entries, spans_for
from emberfit.ingest.side_tables.plan import LogPlan, SidePlan
from emberfit.ingest.small_table import SmallTable
from emberfit.ingest.sources import Opener

FOLDER = "side_tables"
"""In ingest's folder: the tables as they were read."""
MAX_BYTES = 512 << 20


@dataclass
class SideTables:
    joins: list[Attributes] = field(default_factory=list)
    logs: list[Log] = field(default_factory=list)

    @property
    def plan(self) -> SidePlan:
        return SidePlan(joins=[own.plan for own in self.joins], logs=[o.plan for o in self.logs])

    def add_to(self, rows: pa.Table) -> pa.Table:
        """The same rows, with the tables' columns in place of any that have their names."""
        for table in self._tables:
            added = table.columns(rows)
            taken = set(map(folded, added))
            own = {name: rows[name] for name in rows.column_names if folded(name) not in taken}
            rows = pa.table(own | added)
        return rows

    def save(self, folder: UPath) -> None:
        for number, own in enumerate(self._tables):
            write_partition(partition_path(folder, number), own.table)

    @classmethod
    def load(cls, folder: UPath, plan: SidePlan, keys: list[str]) -> Self:
        """`keys` are the unit and time columns."""
        count = len(plan.joins) + len(plan.logs)
        tables = (read_partition(partition_path(folder, number)) for number in range(count))
        joins = [Attributes(own, next(tables)) for own in plan.joins]
        return cls(joins, [Log(own, next(tables), *keys) for own in plan.logs])

    @property
    def _tables(self) -> list[Attributes | Log]:
        return [*self.joins, *self.logs]


class SideFiles:
    """The tables' cells, which can be typed once the rows' own columns are known."""

    def __init__(self, opener: Opener, rules: Rules) -> None:
        data = rules.data
        if data.logs and len(rules.keys) < 2:
            raise SpecError("data.logs needs data.unit and data.time.")

        def opened(key: str, locations: list[str]) -> Iterator[SmallTable]:
            for at, location in enumerate(locations):
                apart = replace(opener, scratch=opener.scratch / str(at))
                yield SmallTable(apart, location, key, data, MAX_BYTES)

        self.rules, self.trained = rules, rules.trained.side_plan if rules.trained else None
        self.joins, self.logs = [*opened("join", data.join)], [*opened("logs", data.logs)]
        self.tallies: dict[str, Tally] = {}
        """Of the attributes, once they are read."""

    @property
    def attributes(self) -> frozenset[str]:
        """The folded names of the columns that the rows may get."""
        return frozenset(name for table in self.joins for name in table.names)

    def read(self, decision: Decision, step: Callable[[], float] | None = None) -> SideTables:
        """Adds the new columns' formats to the rows' `decision`.

        Unless the rows are to be scored, `step` gives the usual time between a unit's rows.
        """
        tables = SideTables()
        for at, table in enumerate(self.joins):
            types = {name: fmt.type for name, fmt in decision.formats.items()}
            plan = self.trained.joins[at] if self.trained else plan_join(table, types, self.rules)
            found, typed = read_attributes(table, plan, self.rules, decision.locale)
            tables.joins.append(found)
            decision.formats |= {name: typed.decision.formats[name] for name in plan.columns}
            self.tallies |= {name: typed.tallies[name] for name in plan.columns}
        for at, table in enumerate(self.logs):
            known = self.trained.logs[at] if self.trained else None
            tables.logs.append(log := self._log(table, known, decision, step))
            if not known:
                _check_new(table, log.plan.columns, decision.formats)
            decision.formats |= dict.fromkeys(log.plan.columns, ColumnFormat("number"))
        return tables

    def _log(
        self,
        table: SmallTable,
        plan: LogPlan | None,
        decision: Decision,
        step: Callable[[], float] | None,
    ) -> Log:
        unit, time = keys = self.rules.keys
        are_dates = decision.formats[time].type in ("date", "timestamp")
        entries = read_entries(table, plan, self.rules, decision.locale, are_dates)
        if not plan:
            assert step
            spans, kinds = spans_for(step(), are_dates), kinds_in(entries, keys)
            plan = LogPlan(name=table.name, spans=spans, kinds=kinds)
        return Log(plan, entries.select([*keys, *plan.kinds]), unit, time)


def _check_new(table: SmallTable, names: list[str], formats: Mapping[str, ColumnFormat]) -> None:
    taken = set(map(folded, formats))
    for name in names:
        if folded(name) in taken:
            raise DataError(
                f"{table.location} would add the column {name!r}, which the rows have already. "
                "A log's columns take its name, so give it another."
            )
    check_names(table.location, [*formats, *names])
