"""Inputs that only Spark can reach. It copies them once, and they are then read as any file is.

The copy is also a snapshot: a table that changes cannot give two passes different rows.
"""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from upath import UPath

from emberfit.dataset.columns import folded
from emberfit.dataset.frames import column, write_frame
from emberfit.errors import DataError, EngineError, InputChangedError, UserError
from emberfit.ingest.database import open_table
from emberfit.ingest.locations import JDBC, TABLE, File, data_files, list_files
from emberfit.ingest.window import Span
from emberfit.spec.data import JDBC_PASSWORD, JDBC_USER, Jdbc
from emberfit.storage.objects import S3_EXTRA
from emberfit.workspace import GLOB

MAX_COPIED_BYTES = 1 << 30

_LASTING_STATE = re.compile(r"SQLSTATE: (0A|22|42)")
"""The standard's classes for what is unsupported, a bad value, and a bad name or missing right."""
_SET_UP_FAULTS = {
    'S3AFileSystem|scheme "s3': S3_EXTRA,
    "No FileSystem for scheme": "Check the scheme, or install its fsspec driver.",
    "No suitable driver|ClassNotFound": (
        "Name the driver's jar in EMBERFIT_SPARK_JARS before Spark starts."
    ),
    "(?i)password|authentication failed|access denied for user|login failed": (
        f"Name an Airflow connection in data.jdbc, or set {JDBC_USER} and {JDBC_PASSWORD}."
    ),
    "database .* does not exist": "Check the URL.",
}
"""By their wording, since a driver's own SQLSTATE does not come through Spark Connect."""


def stage(
    spark: SparkSession, location: str, origin: str, jdbc: Jdbc | None, span: Span | None, to: UPath
) -> list[File]:
    try:
        if location.startswith(TABLE):
            rows = spark.read.table(location.removeprefix(TABLE))
        elif location.startswith(JDBC):
            rows = open_table(spark, location, origin, jdbc)
        else:
            return _copy_files(spark, location, span, to)
        write_frame(_near(rows, span) if span else rows, to)
    except (PySparkException, Py4JJavaError) as error:
        raise _explained(location, error) from None
    return [replace(file, name=location) for file in list_files(str(to))]


def _near(rows: DataFrame, span: Span) -> DataFrame:
    """A loose filter that the source can apply itself. The exact cut comes later."""
    kinds = {folded(name): kind for name, kind in rows.dtypes}
    start, end = span.in_any_zone
    kind = kinds.get(folded(span.column))
    if kind in ("date", "timestamp", "timestamp_ntz"):
        first, last = (F.lit(bound.isoformat()).cast(kind) for bound in (start, end))
        rows = rows.where(column(span.column).between(first, last))
    elif kind == "string":
        rows = rows.where(_starts_near([span.column], start, end))
    if span.partitions and all(folded(key) in kinds for key in span.partitions):
        rows = rows.where(_starts_near(list(span.partitions[:3]), start, end))
    return rows


def _starts_near(keys: list[str], start: datetime, end: datetime) -> Column:
    """Whether the day, month or year that the keys spell may overlap; true if they spell none."""
    text = F.concat_ws("-", *map(column, keys))
    parts = F.size(F.split(text, "-"))
    first = F.when(parts == 1, start.date().replace(month=1, day=1))
    first = first.when(parts == 2, start.date().replace(day=1)).otherwise(start.date())
    day = F.when(text.rlike(r"^\d{4}(-|$)"), text.try_cast("date"))
    return F.coalesce(day.between(first, F.lit(end.date())), F.lit(True))


def _copy_files(spark: SparkSession, location: str, span: Span | None, to: UPath) -> list[File]:
    found = spark.read.format("binaryFile").option("recursiveFileLookup", "true").load(location)
    listed = sorted(found.select("path", "length").collect())
    files = [
        File(to / f"{number:06}", size, _below(location, path), path)
        for number, (path, size) in enumerate(listed)
    ]
    files = data_files(location, files)
    files = span.prune(files) if span else files
    if (largest := max(files, key=lambda file: file.size)).size > MAX_COPIED_BYTES:
        raise DataError(
            f"{largest.name} is over the limit of 1 GB for a file that only Spark can reach. Split "
            "it, or use a scheme with an installed fsspec driver, such as s3:// with s3fs."
        )
    targets = {file.name: file.path for file in files}

    def copy(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for path, content in zip(batch["path"], batch["content"], strict=True):
                targets[path.as_py()].write_bytes(content.as_buffer())
        yield from ()

    to.mkdir(parents=True)
    wanted = found.where(F.col("path").isin(list(targets))).select("path", "content")
    wanted.mapInArrow(copy, "none int").collect()
    for file in files:
        if file.path.stat().st_size != file.size:
            raise InputChangedError.of(file.name)
    return files


def _below(location: str, path: str) -> str:
    """A file's path below the location's last folder that has no wildcard."""
    folders = location.partition("://")[2].split("/")[1:]
    depth = len(list(takewhile(lambda name: not GLOB.search(name), filter(None, folders))))
    return "/".join(unquote(urlsplit(path).path).lstrip("/").split("/")[depth:])


def _explained(location: str, error: Exception) -> UserError:
    """A fault is taken to pass, and so is retried, unless it is known to last.

    The message has no Java stack, and never the password.
    """
    text = str(getattr(error, "java_exception", error))
    if password := os.environ.get(JDBC_PASSWORD):
        text = text.replace(password, "***")
    cause = re.sub(r"^.*Job aborted.*?executor \w+\): ", "", text.strip().split("\n")[0])
    message = f"Spark cannot read {location}: {cause}"
    for sign, advice in _SET_UP_FAULTS.items():
        if re.search(sign, cause):
            return DataError(f"{message.rstrip('.')}. {advice}")
    lasts = isinstance(error, AnalysisException) or _LASTING_STATE.search(text)
    return (DataError if lasts else EngineError)(message)
