"""A model's log of predictions. It lies beside the run folders, where pruning never reaches.

<runs>/_live/<model>/
    log/<job>+<run id>/   one scoring run's predictions, as Parquet
        _entry.json       written last: who predicted, when, and by which key
    latest.json           what the latest monitor run found
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from upath import UPath

from emberfit.dataset.partitions import list_partitions, partition_path, write_partition
from emberfit.scoring.keys import key_hashes
from emberfit.scoring.names import output_names
from emberfit.storage.files import as_path, read_json, remove, write_json
from emberfit.workspace import Workspace

HASH = "__hash"
_ENTRY = "_entry.json"


class LogEntry(BaseModel):
    version: int
    run_dir: str
    target: str
    """As the version's. Its training run also tells it from another registry's version."""
    scored_at: datetime
    key: list[str]
    columns: list[str]
    """The input's columns that are kept. They come first, in this order."""
    outputs: list[str]
    rows: int = 0


def live_folder(workspace: Workspace, model: str) -> UPath:
    return as_path(workspace.runs) / "_live" / model  # no pipeline's name starts so


@dataclass(frozen=True)
class Logged:
    """One scoring run's part of the log."""

    folder: UPath
    entry: LogEntry

    @classmethod
    def begin(cls, workspace: Workspace, model: str, run: UPath, entry: LogEntry) -> Self:
        """A run that is repeated replaces its own part."""
        folder = live_folder(workspace, model) / "log" / f"{run.parent.name}+{run.name}"
        remove(folder / _ENTRY)
        remove(folder)
        return cls(folder, entry)

    @classmethod
    def of_model(cls, workspace: Workspace, model: str) -> list[Self]:
        """The finished parts, oldest first."""
        found = []
        for file in (live_folder(workspace, model) / "log").glob(f"*/{_ENTRY}"):
            with suppress(FileNotFoundError):  # its run is being repeated
                found.append(cls(file.parent, LogEntry.model_validate(read_json(file))))
        return sorted(found, key=lambda own: own.entry.scored_at)

    @property
    def partitions(self) -> list[str]:
        return list_partitions(self.folder)

    def rows(self, typed: pa.Table, estimates: pa.Table) -> pa.Table:
        """Those that have a prediction and a whole key."""
        entry, count = self.entry, len(typed)
        added = {name: estimates[name] for name in entry.outputs} | {
            "version": pa.repeat(entry.version, count),
            "scored_at": pa.repeat(entry.scored_at, count),
            HASH: key_hashes(typed, entry.key),
        }
        names = [*output_names(entry.columns, added), *added]
        rows = pa.table([*typed.select(entry.columns).columns, *added.values()], names)
        return rows.filter(pc.and_(rows[HASH].is_valid(), rows["prediction"].is_valid()))

    def write(self, number: int, tables: list[pa.Table]) -> int:
        if count := sum(map(len, tables)):
            write_partition(partition_path(self.folder, number), pa.concat_tables(tables))
        return count

    def commit(self, rows: int) -> None:
        if rows:
            write_json(self.folder / _ENTRY, self.entry.model_copy(update={"rows": rows}))
