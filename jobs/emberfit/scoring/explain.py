"""Each input column's effect on a prediction: Shapley values, from a few fixed permutations.

A walk starts at a made-up row and swaps in a row's own values, one column at a time. The change in
the prediction at each step goes to that step's column, so the changes add up to the whole
difference. Walks come in pairs of opposite order, which share an interaction of two columns evenly.

A few starts are a poor sample of training. So the same walks are made once to a larger background,
whose mean changes are then subtracted. For a sum of terms g(column), that leaves each column
g(value) less the background's mean of g, wherever the walks started.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from math import ceil
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.dataset.columns import LIFE
from emberfit.execution.local import stop_if_cancelled, thread_pool
from emberfit.ingest.cells.masks import Mask
from emberfit.ingest.cells.trained import Trained
from emberfit.models.pipeline import Pipeline
from emberfit.scoring.background import background
from emberfit.scoring.names import effect_names
from emberfit.scoring.signature import Signature

PREDICTIONS_PER_ROW = 200
BACKGROUND_ROWS = 128
BATCH_ROWS, BATCH_VALUES = 16_384, 1_000_000
"""The most that one call of the model gets, unless a single life has more."""

_MOST_WALKS = 64
_SEED = 0


@dataclass(frozen=True)
class Walks:
    """The same for every row. A step is a walk's number times the columns, plus the swaps made."""

    pipeline: Pipeline
    starts: pa.Table
    """For each walk, a row of the columns that are swapped."""
    turns: np.ndarray
    """Walks × columns: how many columns are swapped before this one."""
    keys: list[str]
    """The unit and time, if the model reads histories. They stay, to keep each history whole."""
    output: int = 0
    """Which of the pipeline's outputs is followed."""

    @classmethod
    def draw(
        cls, pipeline: Pipeline, starts: pa.Table, keys: list[str], random: np.random.Generator
    ) -> Self:
        """A pair from each start, or a single walk if the columns are too many for a pair."""
        columns = starts.num_columns
        turns = np.array([random.permutation(columns) for _ in range(max(len(starts), 1))])
        if 2 * columns <= PREDICTIONS_PER_ROW:
            starts, turns = pa.concat_tables([starts] * 2), np.vstack([turns, columns - 1 - turns])
        return cls(pipeline, starts, turns, keys)

    def changes(
        self, rows: pa.Table, predictions: np.ndarray, threads: int, wanted: Mask | None = None
    ) -> np.ndarray:
        """Columns × wanted rows: the mean change in the prediction when a column is swapped in."""
        changes = np.zeros((self.starts.num_columns, len(predictions)))
        if not changes.size:
            return changes
        wanted = np.ones(len(rows), bool) if wanted is None else wanted
        lives, places = self._lives(rows), wanted.cumsum() - 1
        needed = np.flatnonzero(np.isin(lives, lives[wanted]))
        with thread_pool(threads) as pool:
            for batch in _whole_lives(lives[needed], self._batch_rows):
                at = needed[batch]
                predict = partial(self._predict, self._read(rows.take(at), lives[at]), wanted[at])
                steps = chain.from_iterable(pool.map(predict, self._batches(len(at), threads)))
                own = places[at[wanted[at]]]
                changes[:, own] = self._mean_changes(steps, predictions[own])
        return changes

    @property
    def _batch_rows(self) -> int:
        return min(BATCH_ROWS, BATCH_VALUES // self.starts.num_columns)

    def _batches(self, rows: int, threads: int) -> list[np.ndarray]:
        """The steps, in runs that are small enough for memory and many enough for the threads."""
        steps = self.turns.size
        count = threads * ceil(steps / max(self._batch_rows // rows, 1) / threads)
        return np.array_split(np.arange(steps), min(count, steps))

    def _lives(self, rows: pa.Table) -> np.ndarray:
        """A number for each set of rows that the model must see together."""
        if not self.keys:
            return np.arange(len(rows))
        units = pc.rank(rows[self.pipeline.unit], tiebreaker="dense").to_numpy().astype(np.int64)
        lives = rows[LIFE].to_numpy() if LIFE in rows.column_names else 0
        return np.unique((units << 32) + lives, return_inverse=True)[1]

    def _read(self, rows: pa.Table, lives: np.ndarray) -> pa.Table:
        """The columns that the walks read, with the lives numbered from 0."""
        swapped = {f.name: rows[f.name].cast(f.type, safe=False) for f in self.starts.schema}
        kept = {name: rows[name] for name in self.keys}
        return pa.table(swapped | kept | {LIFE: np.unique(lives, return_inverse=True)[1]})

    def _predict(self, rows: pa.Table, wanted: Mask, steps: np.ndarray) -> np.ndarray:
        """Steps × wanted rows, from one table that holds a copy of the rows for each step."""
        walks, swaps = np.divmod(steps[:, None], self.starts.num_columns)
        own, start = np.arange(len(rows)), len(rows) + walks
        columns = {name: rows[name].take(np.tile(own, len(steps))) for name in self.keys}
        for at, name in enumerate(self.starts.column_names):
            values = pa.chunked_array(rows[name].chunks + self.starts[name].chunks).combine_chunks()
            columns[name] = values.take(np.where(self.turns[walks, at] < swaps, own, start).ravel())
        if self.keys:  # each copy of a life is a life of its own
            copies = np.arange(len(steps))[:, None]
            columns[LIFE] = pa.array((copies * len(rows) + rows[LIFE].to_numpy()).ravel())
        with np.errstate(over="ignore", invalid="ignore"):
            found = self.pipeline.estimates(pa.table(columns), wanted=np.tile(wanted, len(steps)))
        return found[self.output].reshape(len(steps), -1)

    def _mean_changes(self, steps: Iterator[np.ndarray], predictions: np.ndarray) -> np.ndarray:
        """From each step's predictions. A walk ends at the row itself, whose own are known."""
        total = np.zeros((self.starts.num_columns, len(predictions)))
        for turns in self.turns:
            stop_if_cancelled()
            walk = [*islice(steps, len(turns)), predictions]
            total += np.diff(walk, axis=0)[turns]
        return total / len(self.turns)


def _whole_lives(lives: np.ndarray, size: int) -> list[np.ndarray]:
    """The rows' positions, about `size` at a time, with no life cut in two."""
    order, lengths = np.argsort(lives, kind="stable"), np.unique(lives, return_counts=True)[1]
    firsts = np.cumsum(lengths) - lengths
    return np.split(order, firsts[1:][np.diff(firsts // size) > 0])


@dataclass(frozen=True)
class Explainer:
    columns: list[str]
    walks: Walks
    base: float
    """The mean prediction over the background."""
    mean_changes: np.ndarray
    """Each swapped column's, over the background."""
    threads: int
    """How many each task may use."""

    @classmethod
    def of(cls, pipeline: Pipeline, signature: Signature, trained: Trained, threads: int) -> Self:
        """It depends on the model alone, so every task and every run gets the same effects."""
        random = np.random.default_rng(_SEED)
        types = {name: trained.columns[name].read_as for name in signature.types}
        keys = [str(pipeline.unit), str(pipeline.time)] if pipeline.history != 0 else []
        swapped = {name: kind for name, kind in types.items() if name not in keys}
        starts = background(signature, swapped, _pairs(len(swapped)), random)
        walks = Walks.draw(pipeline, starts, keys, random)
        rows = background(signature, types, BACKGROUND_ROWS, random)
        rows = _as_new_units(rows, *keys) if keys else rows
        predictions = pipeline.estimates(rows)[0]
        mean_changes = walks.changes(rows, predictions, threads).mean(axis=1)
        return cls(list(types), walks, predictions.mean(), mean_changes, threads)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(dict.fromkeys(effect_names(self.columns), pa.float64()))

    def effects(self, rows: pa.Table, predictions: np.ndarray, wanted: Mask) -> np.ndarray:
        """The base and each column's effect, by wanted rows. With units, pass whole histories."""
        changes, count = self.walks.changes(rows, predictions, self.threads, wanted), wanted.sum()
        centred = changes - self.mean_changes[:, None]
        effects = dict(zip(self.walks.starts.column_names, centred, strict=True))
        if self.walks.keys:
            unit, time = self.walks.keys
            effects[unit] = np.zeros(count)
            effects[time] = predictions - self.base - centred.sum(axis=0)
        return np.array([np.full(count, self.base), *(effects[n] for n in self.columns)])


def _pairs(columns: int) -> int:
    return max(min(PREDICTIONS_PER_ROW // max(columns, 1), _MOST_WALKS) // 2, 1)


def _as_new_units(rows: pa.Table, unit: str, time: str) -> pa.Table:
    """Each row as the first of a unit of its own. It needs a time, even if no range is known."""
    zero = pa.scalar(0, pa.int32() if rows[time].type == pa.date32() else pa.int64())
    times = rows[time].fill_null(zero.cast(rows[time].type))
    units = pa.array(np.arange(len(rows))).cast(pa.string())
    return rows.drop_columns([unit, time]).append_column(unit, units).append_column(time, times)
