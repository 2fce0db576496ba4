"""Spark expressions for users' columns, whose names may hold any character."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from emberfit.dataset.columns import MICROS_PER_DAY
from emberfit.spec.data import ColumnType


def column(name: str) -> Column:
    return F.col("`" + name.replace("`", "``") + "`")


def as_number(name: str, kind: ColumnType) -> Column:
    """The column as a double; dates and timestamps count in days since 1970."""
    if kind in ("date", "timestamp"):
        return F.unix_micros(column(name).cast("timestamp")) / MICROS_PER_DAY
    return column(name).cast("double")
