"""The pass over whole units: refuse a repeated unit and time, and add lives and labels."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import or_

import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.engine.paths import read_parquet, spark_path
from emberfit.errors import DataError
from emberfit.tables.cells.masks import Mask, mask
from emberfit.tables.columns import PROBLEM
from emberfit.tables.ingest.workers import Engine, reduce_on
from emberfit.tables.ingest.writing import Written, profiling_writer
from emberfit.tables.lives.life import Labeller
from emberfit.tables.parts import list_parts, read_part

_KEYS_PER_FILE = 2_000_000


@dataclass(frozen=True)
class Fleet:
    """The scanned rows of one source."""

    location: str
    folder: UPath
    unit: str
    time: str
    engine: Engine | None
    scratch: UPath

    def units(self) -> set[object]:
        unit = self.unit

        def distinct(file: str) -> set[object]:
            return set(read_part(file, [unit])[unit].drop_null().unique().to_pylist())

        return reduce_on(self.engine, distinct, or_, list_parts(self.folder))

    def check_keys(self, rows: int) -> None:
        keys = [self.unit, self.time]
        files = self._by_unit(1 + rows // _KEYS_PER_FILE, keys)
        location = self.location
        reduce_on(
            self.engine, lambda f: len(in_order(read_part(f, keys), keys, location)), max, files
        )

    def label(
        self, labeller: Labeller, target: str, keep: Callable[[pa.Table], Mask], to: UPath
    ) -> Written:
        """Write the labelled rows that `keep` selects, without bad ones."""
        keys, location = [self.unit, self.time], self.location

        def work(task: tuple[int, str]) -> Written:
            table = labeller.label(in_order(read_part(task[1]), keys, location), target)
            is_good = mask(table[PROBLEM].combine_chunks().is_null())
            table = table.filter(is_good & keep(table)).drop_columns(PROBLEM)
            with profiling_writer(to, task[0], table.schema) as writer:
                writer.write(table)
            return writer.written

        files = self._by_unit(len(list_parts(self.folder)), None)
        return reduce_on(self.engine, work, Written.add, list(enumerate(files)))

    def _by_unit(self, count: int, columns: list[str] | None) -> list[str]:
        """Files that each hold whole units."""
        files = list_parts(self.folder)
        if len(files) == 1 or not self.engine:
            return files
        from emberfit.tables.expressions import column

        rows = read_parquet(self.engine(), self.folder)
        rows = rows.select(*map(column, columns)) if columns else rows
        rows.repartition(count, column(self.unit)).write.parquet(spark_path(self.scratch))
        return list_parts(self.scratch)


def in_order(table: pa.Table, keys: list[str], location: str) -> pa.Table:
    """The rows that have a unit and a time, sorted by those, which must not repeat."""
    table = table.filter(pc.and_(*(table[key].is_valid() for key in keys)))
    plain = pa.table([table[key] for key in keys], ["unit", "time"])
    order = pc.sort_indices(plain, [("unit", "ascending"), ("time", "ascending")])
    units, times = (column.combine_chunks() for column in plain.take(order).columns)
    repeats = mask(pc.and_(pc.equal(units[1:], units[:-1]), pc.equal(times[1:], times[:-1])))
    if repeats.any():
        row = int(repeats.argmax())
        raise DataError(
            f"{location} has a repeated unit and time: {keys[0]} {units[row]} has more than one "
            f"row at {keys[1]} {times[row]}. Remove the repeats, or name a finer data.unit or "
            "data.time."
        )
    return table.take(order)
