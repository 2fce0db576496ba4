"""Laying the split rows out: files whose content and order depend on the data alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from upath import UPath

from emberfit.dataset.columns import LIFE, OBSERVED, UNCAPPED
from emberfit.dataset.hashing import mix, row_keys, value_bits
from emberfit.dataset.partitions import ARROW, numbers, partition_path, read_blocks, write_partition
from emberfit.dataset.plan import KEY, NO_LABEL, SEGMENT, SERIES, Segment
from emberfit.dataset.splitting.positions import Locate
from emberfit.errors import DataError
from emberfit.spec.regression import RegressionSpec

_ORDER = "__order"


@dataclass(frozen=True)
class Partitioner:
    """The two halves of a shuffle. They run in the executors."""

    spec: RegressionSpec
    schema: pa.Schema
    keys: list[str]
    locate: Locate
    cutoffs: np.ndarray
    by_time: bool
    label: str
    """The column that a row needs, to be learned from."""
    test_continues: bool
    folder: UPath

    def read(self, source: tuple[str, bool]) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """A file's rows with their keys and segments, and the hash that chooses their partition."""
        partition, is_test = source
        for table in read_blocks(partition):
            table = self._conformed(table) if is_test else table
            key = row_keys(table, self.keys)
            table = table.append_column(KEY, pa.array(key))
            position = np.full(len(table), np.inf) if is_test else self.locate(table)
            table = table.select([*self.schema.names, KEY])
            order = mix(mix(key, value_bits(table[self.spec.target])), position.view(np.int64))
            added = {SEGMENT: self._segments(table, position), _ORDER: order}
            if unit := self.spec.data.unit:
                # A test file may number its units from 1 again.
                life = [LIFE] if self.spec.data.life else []
                is_other = is_test and not self.test_continues
                added[SERIES] = mix(row_keys(table, [unit, *life]), is_other)
            for name, values in added.items():
                table = table.append_column(name, pa.array(values))
            yield table, added.get(SERIES, order)

    def write(self, bucket: int, table: pa.Table) -> Counter[int]:
        """Sort a partition's rows and write them. Returns the rows in each segment."""
        data, order = self.spec.data, np.argsort(table[_ORDER].to_numpy())
        if not data.unit:
            keys = [table[SEGMENT].to_numpy()]
        else:
            keys = [*([numbers(table[data.time])] if data.time else []), table[SERIES].to_numpy()]
        for key in keys:
            order = order[np.argsort(key[order], kind="stable")]
        path = partition_path(self.folder, bucket, ARROW)
        write_partition(path, table.drop_columns(_ORDER).take(order))
        codes, counts = np.unique_counts(table[SEGMENT].to_numpy())
        return Counter(dict(zip(codes.tolist(), counts.tolist(), strict=True)))

    def _conformed(self, table: pa.Table) -> pa.Table:
        """In the training table's shape: a test file may lack columns that are not used."""
        present = set(table.schema.names)
        columns = [table[n] if n in present else pa.nulls(len(table)) for n in self.schema.names]
        return pa.table(columns, self.schema.names).cast(self.schema)

    def _segments(self, table: pa.Table, position: np.ndarray) -> np.ndarray:
        block = known = np.searchsorted(self.cutoffs, position, "right")
        if self.by_time and self.spec.data.life and self.label != OBSERVED:
            # A life is known once the unit has failed, or has outlived the cap.
            known = np.searchsorted(self.cutoffs, position + numbers(table[self.label]), "right")
        scored = np.ones(len(table), bool)
        if in_service := self.spec.in_service:
            life = numbers(table[UNCAPPED])
            scored = (life >= in_service[0]) & (life <= in_service[1])
            scored |= self.label == OBSERVED  # choosing rows by their outcome would bias risks
        codes = np.where(self._teaches(table), Segment.code(block, known, scored), NO_LABEL)
        return codes.astype(np.int16)

    def _teaches(self, table: pa.Table) -> np.ndarray:
        """Whether each row has a label, and a weight and an exposure above 0."""
        data, teaches = self.spec.data, table[self.label].is_valid().to_numpy()
        for role, name in (("weight", data.weight), ("exposure", data.exposure)):
            if not name:
                continue
            values = numbers(table[name])
            if len(wrong := values[teaches & ~(values >= 0)]):
                found = "no value" if np.isnan(wrong[0]) else f"{wrong[0]:g}"
                raise DataError(
                    f"{' or '.join(filter(None, [data.train, data.test]))}: the {role} "
                    f"{name!r} must be 0 or more, but a row with a label has {found} there. "
                    "Correct it; 0 leaves a row out."
                )
            teaches = teaches & (values > 0)
        return teaches
