"""The rows that an estimate reads, and their columns as Spark expressions."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from emberfit.dataset.columns import MICROS_PER_DAY, NULL_PARTITION
from emberfit.errors import DataError
from emberfit.execution.spark.expressions import as_number, column
from emberfit.spec.data import ColumnType


@dataclass(frozen=True)
class Source:
    frame: DataFrame
    types: dict[str, ColumnType]
    """For each column that the spec names, in the spec's spelling."""
    nanoseconds: frozenset[str] = frozenset()
    """Timestamps that Spark holds as integers."""

    def is_time(self, name: str) -> bool:
        return self.types[name] in ("date", "timestamp")

    def number(self, name: str) -> Column:
        if self.types[name] == "text":
            raise DataError(
                f"Column {name!r} holds text, not numbers or dates. `emberfit inspect` shows how "
                f"it was read; if it is numeric, add --set data.types.{name}=number."
            )
        if name in self.nanoseconds:
            return column(name).cast("double") / (1000.0 * MICROS_PER_DAY)
        return as_number(name, self.types[name])

    def group(self, name: str) -> Column:
        if name in self.nanoseconds:
            return F.timestamp_micros(F.floor(column(name).cast("decimal(19)") / 1000).cast("long"))
        if self.types[name] == "number":
            value = self.number(name) + 0.0  # which makes one group of 0 and −0
            return F.when(F.abs(value) < float("inf"), value)
        if self.types[name] == "text":  # Sail leaves the folder name of a null partition as it is
            return F.nullif(column(name), F.lit(NULL_PARTITION))
        return column(name)
