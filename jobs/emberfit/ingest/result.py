"""What ingest found."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from emberfit.dataset.columns import Profile
from emberfit.ingest.cells.column import ColumnFormat
from emberfit.ingest.side_tables.plan import SidePlan
from emberfit.storage.result import StageResult


class RowCounts(BaseModel):
    read: int
    kept: int
    rejected: int
    unlabelled: int


class SourceSummary(BaseModel):
    location: str
    simulated: bool
    files: int
    reading: str
    """How it was read, in words."""
    rows: RowCounts
    columns: list[str]
    labelled: bool
    examples: list[dict[str, Any]]
    """Of rejected rows."""


class WindowSummary(BaseModel):
    column: str
    start: datetime
    end: datetime
    newest: datetime | None
    pruned_files: int


class IngestResult(StageResult):
    stage = "ingest"

    columns: list[Profile]
    """Those of data.train, in their order, without the ones that emberfit adds."""
    sources: dict[str, SourceSummary]
    outliers: dict[str, list[str]] = {}
    settings: dict[str, Any]
    """Keys of `data` with which a later file, too small to show them, is read the same way."""
    percentages: dict[str, bool] = {}
    clocks: dict[str, str] = {}
    units: dict[str, str] = {}
    lossless: dict[str, ColumnFormat] = {}
    window: WindowSummary | None
    notes: list[str]
    side_plan: SidePlan = SidePlan()
    skipped_files: int = 0
    """Those of data.train that an earlier run has read. Its rows here are then only the others'."""

    @property
    def log_columns(self) -> list[str]:
        """Those that data.logs adds."""
        return self.side_plan.log_columns

    @property
    def rows(self) -> RowCounts:
        return self.sources["train"].rows

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        return {column.name: column for column in self.columns}

    def outlier_notes(self, names: Iterable[str]) -> list[str]:
        """What to tell the user when these columns' far outliers are treated as missing."""
        return [note for name in names for note in self.outliers.get(name, [])]
