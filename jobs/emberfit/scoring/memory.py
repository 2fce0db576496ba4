"""What a scoring job keeps of each unit from one run to the next, in place of its whole history.

A unit's memory has all of its rows from a cutoff on, and those earlier rows that they depend on. So
it serves any row, failure or service that comes at or after the cutoff, however late.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from operator import or_
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from upath import UPath

from emberfit.dataset.partitions import (
    list_partitions,
    numbers,
    read_blocks,
    read_partition,
    write_partition,
)
from emberfit.execution.executor import Executor
from emberfit.ingest.bookmark import Bookmark
from emberfit.ingest.cells.masks import Mask, present
from emberfit.ingest.cells.spelling import positions_in
from emberfit.ingest.lives.failures import TIME, UNIT
from emberfit.ingest.lives.labels import EVENTS
from emberfit.models.pipeline import Pipeline
from emberfit.storage.files import read_json, write_json

FOLDER, ROWS, LEDGER = "memory", "rows", "ledger.json"
RECENT_ROWS = 16
"""How many of a unit's last readings lie past its cutoff."""
_CUTOFFS = "cutoffs.parquet"


class Ledger(BaseModel):
    job: str
    settings: str
    """A digest of those that say which rows are read, and how."""
    written: datetime
    runs: list[str]
    """The earlier runs whose rows it covers."""
    rows: int
    bookmark: Bookmark


@dataclass(frozen=True)
class Memory:
    folder: UPath
    ledger: Ledger

    @classmethod
    def open(cls, folder: UPath) -> Self:
        return cls(folder, Ledger.model_validate(read_json(folder / LEDGER)))

    @property
    def partitions(self) -> list[str]:
        return list_partitions(self.folder / ROWS)

    @cached_property
    def cutoffs(self) -> pd.Series:
        """By unit."""
        return read_partition(self.folder / _CUTOFFS).to_pandas().set_index("unit")["cutoff"]

    def save(self, cutoffs: pa.Table, events: pa.Table | None) -> None:
        """Beside the rows, which the tasks have written."""
        write_partition(self.folder / _CUTOFFS, cutoffs)
        if events is not None:
            write_partition(self.folder / EVENTS, events)
        write_json(self.folder / LEDGER, self.ledger)

    def too_short_for(
        self, executor: Executor, partitions: list[str], keys: list[str], events: pa.Table | None
    ) -> set[str]:
        """The units with a row, or a change in their events, from before their cutoff."""
        cutoffs = self.cutoffs

        def early(partition: str) -> Iterator[set[str]]:
            yield set()
            for table in read_blocks(partition, keys):
                units = pd.Series(table[keys[0]].cast(pa.string()).to_numpy())
                yield set(units[numbers(table[keys[1]]) < units.map(cutoffs)])

        return executor.reduce(early, or_, partitions) | self._with_other_events(events)

    def _with_other_events(self, events: pa.Table | None) -> set[str]:
        if events is None:
            return set()
        both = (read_partition(self.folder / EVENTS), events)
        frames = [own.drop_columns(TIME).to_pandas().assign(at=numbers(own[TIME])) for own in both]
        changed = pd.concat(own.drop_duplicates() for own in frames).drop_duplicates(keep=False)
        units = positions_in(list(self.cutoffs.index), pa.array(changed[UNIT], pa.string()))
        # With a day to spare, since a failure bears on the services of its whole day.
        is_early = changed["at"].to_numpy() < np.append(self.cutoffs + 1, -np.inf)[units]
        return set(self.cutoffs.index[units[is_early]])


def recent(keys: pd.DataFrame, also: Mask) -> Mask:
    """The rows from each unit's cutoff on, which lies before those in `also`.

    `keys` has the rows' `unit`, `time` and `life` and whether they are `sound`, in that order.
    """
    sound_after = keys["sound"][::-1].groupby(keys["unit"]).cumsum()[::-1] - keys["sound"]
    times = keys["time"].where((sound_after < RECENT_ROWS) | also)
    return (keys["time"] >= times.groupby(keys["unit"]).transform("min")).to_numpy()


def depended_on(pipeline: Pipeline, rows: pa.Table, keys: pd.DataFrame, later: Mask) -> Mask:
    """The earlier rows that the estimates of each unit's `later` ones read."""
    life = keys["life"].where(later).groupby(keys["unit"]).transform("min")
    earlier = (keys["sound"] & (keys["life"] == life)).to_numpy() & ~later
    if not pipeline.memory:
        return earlier
    (head, tail), at = pipeline.memory, np.flatnonzero(earlier)
    units = keys["unit"].iloc[at]
    in_head, in_tail = (units.groupby(units).cumcount(up).to_numpy() for up in (True, False))
    kept, before_tail = np.zeros(len(rows), bool), at[in_tail >= tail]
    kept[at[(in_head < head) | (in_tail < tail)]] = True
    for has_reading in _readings(pipeline, rows) if pipeline.history != 0 else ():
        read = before_tail[has_reading[before_tail]]
        kept[read[np.diff(keys["unit"].to_numpy()[read], append=-1) != 0]] = True
    return kept


def _readings(pipeline: Pipeline, rows: pa.Table) -> Iterator[Mask]:
    """For each input. A far outlier is no reading."""
    encoder = pipeline.features.encoder
    for name in pipeline.inputs:
        is_number = name in encoder.numeric
        yield (
            ~np.isnan(numbers(rows[name], encoder.limit(name)))
            if is_number
            else present(rows[name])
        )


def of_units(table: pa.Table, unit: str, units: list[str]) -> Mask:
    found = pc.is_in(table[unit].cast(pa.string()), pa.array(units, pa.string()))
    return found.to_numpy()
