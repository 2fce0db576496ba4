"""A database's table as a DataFrame, through JDBC."""

import logging
import os
import re
from dataclasses import dataclass

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import ArrayType, DecimalType, StructField

from emberfit.errors import SpecError, UserError
from emberfit.spec.data import JDBC_PASSWORD, JDBC_USER, Jdbc

log = logging.getLogger(__name__)

CONNECTIONS = "EMBERFIT_JDBC_CONNECTIONS"
BYTES_PER_CONNECTION = 32 << 20

_KEY_AND_SIZE = """
select attname::text as key, coalesce(
    (select sum(pg_relation_size(relid)) from pg_partition_tree(indrelid)),
    pg_relation_size(indrelid)
)::bigint as size
from pg_index join pg_attribute on attrelid = indrelid and attnum = indkey[0]
where indrelid = {table}::regclass and indisprimary
    and atttypid in ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
"""
"""The first column of a table's primary key, if that holds integers."""


@dataclass(frozen=True)
class _Database:
    spark: SparkSession
    url: str
    driver: str | None

    def read(self, table: str, **more: str) -> DataFrame:
        options = {
            "url": self.url,
            "dbtable": table,
            "driver": self.driver,
            "user": os.environ.get(JDBC_USER),
            "password": os.environ.get(JDBC_PASSWORD),
            "fetchsize": "10000",
            "preferTimestampNTZ": "true",
        }
        given = {key: value for key, value in options.items() if value}
        return self.spark.read.format("jdbc").options(**given, **more).load()

    def query(self, sql: str, **more: str) -> DataFrame:
        return self.read(f"({sql}) as own", **more)


def open_table(spark: SparkSession, url: str, origin: str, jdbc: Jdbc | None) -> DataFrame:
    key = "table" if origin == "train" else f"{origin}_table"
    if not (jdbc and getattr(jdbc, key, None)):
        raise SpecError(f"{url}: name the table to read in data.jdbc.{key}.")
    database, table = _Database(spark, url, jdbc.driver), _identifier(getattr(jdbc, key))
    rows = database.read(table)
    if not url.startswith("jdbc:postgresql:"):
        return rows
    columns = ", ".join(f"{_readable(field)} as {_quoted(field.name)}" for field in rows.schema)
    return database.query(f"select {columns} from {table}", **_key_ranges(database, table))


def _readable(field: StructField) -> str:
    """PostgreSQL's `numeric` may be NaN or infinite, which Java's decimals cannot be."""
    column, kind = _quoted(field.name), field.dataType
    if isinstance(kind, DecimalType):  # whole ones may be ids, which need every digit
        return f"{column}::float8" if kind.scale else f"nullif({column}, 'NaN')"
    holds_decimals = isinstance(kind, ArrayType) and "decimal" in kind.simpleString()
    return f"{column}::float8[]" if holds_decimals else column


def _key_ranges(database: _Database, table: str) -> dict[str, str]:
    """Spark's options to read a large table over several connections.

    Each has a snapshot of its own, so the ranges are of the one column that updates leave alone.
    """
    if not (most := os.environ.get(CONNECTIONS) or "4").isdecimal() or not int(most):
        raise UserError(f"{CONNECTIONS} is {most!r}, which is not a number of connections.")
    name = "E'" + table.replace("\\", "\\\\").replace("'", "''") + "'"
    try:
        found = database.query(_KEY_AND_SIZE.format(table=name)).collect()
    except (PySparkException, Py4JJavaError):  # other databases speak PostgreSQL's protocol
        log.warning("The catalog does not describe %s, so it is read over one connection.", table)
        return {}
    if not found or (count := min(int(most), found[0]["size"] // BYTES_PER_CONNECTION)) < 2:
        return {}
    key = _quoted(found[0]["key"])
    ((low, high),) = database.query(f"select min({key}), max({key}) from {table}").collect()
    return {
        "partitionColumn": found[0]["key"],
        "lowerBound": str(low or 0),
        "upperBound": str(high or 0),
        "numPartitions": str(count),
    }


def _identifier(name: str) -> str:
    """Spark pastes this into SQL, so any part that is not a plain word is quoted."""
    return ".".join(
        part
        if re.fullmatch(r"[A-Za-z_]\w*", part)
        else _quoted(part.removeprefix('"').removesuffix('"'))
        for part in name.split(".")
    )


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
