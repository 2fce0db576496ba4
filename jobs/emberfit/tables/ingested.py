"""What the ingest stage published, for the stages after it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from emberfit.engine.paths import read_parquet
from emberfit.tables.columns import Profile

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from emberfit.runs.folder import Run


def read_rows(run: Run, part: Literal["train", "test", "rejected"] = "train") -> DataFrame:
    return read_parquet(run.spark, run.folder / "ingest" / part)


def profiles(run: Run) -> dict[str, Profile]:
    """The columns of data.train, in their order, without those that emberfit adds."""
    return {column["name"]: Profile(**column) for column in run.summary("ingest")["columns"]}
