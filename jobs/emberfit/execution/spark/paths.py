"""Run folder paths as Spark wants them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from upath import UPath

from emberfit.workspace import GLOB

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def spark_path(path: UPath) -> str:
    """With its scheme, since a cluster takes a bare path to be on its default file system."""
    return str(path) if path.protocol else f"file://{path}"


def read_parquet(spark: SparkSession, *paths: UPath) -> DataFrame:
    """Read exactly these paths: Spark takes what it reads, but not what it writes, as a glob."""
    return spark.read.parquet(*(GLOB.sub(r"\\\g<0>", spark_path(p)) for p in paths))
