"""What the ingest stage published, for the stages after it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from emberfit.engine.paths import read_parquet
from emberfit.tables.columns import Profile
from emberfit.tables.parts import list_parts

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from emberfit.runs.folder import Run


Source = Literal["train", "test"]


def read_rows(run: Run, source: Source = "train") -> DataFrame:
    return read_parquet(run.spark, run.folder / "ingest" / source)


def parts(run: Run, source: Source = "train") -> list[str]:
    return list_parts(run.folder / "ingest" / source)


def row_count(run: Run, source: Source = "train") -> int:
    return run.summary("ingest")["sources"][source]["rows"]["kept"]


def profiles(run: Run) -> dict[str, Profile]:
    """The columns of data.train, in their order, without those that emberfit adds."""
    return {column["name"]: Profile(**column) for column in run.summary("ingest")["columns"]}


def outlier_notes(run: Run, names: list[str]) -> list[str]:
    """What to tell the user when these columns' far outliers are treated as missing."""
    outliers = run.summary("ingest").get("outliers", {})
    return [note for name in names for note in outliers.get(name, [])]
