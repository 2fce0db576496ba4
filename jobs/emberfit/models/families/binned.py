"""Rows in LightGBM's bins. They are binned as they are read, to about a byte a value."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import lightgbm
import numpy as np

from emberfit.features.target import Truth
from emberfit.models.additive import Additive
from emberfit.models.learner import Learner

_PUSHED_VALUES = 262_144
"""What LightGBM is handed at a time: few enough to stay in the processor's cache."""


@dataclass(frozen=True)
class LabelledRows:
    values: np.ndarray
    truth: Truth

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.values[rows], self.truth[rows])


@dataclass(frozen=True)
class Rows:
    """To be read once. LightGBM must know their number before it sees the first."""

    blocks: Iterable[LabelledRows]
    count: int


@dataclass(frozen=True)
class BinnedHoldout:
    dataset: lightgbm.Dataset
    truths: list[Truth]
    """Block by block, so that a loss needs no temporary arrays as long as the holdout."""


@dataclass(frozen=True)
class Binner:
    learner: Learner
    bins: lightgbm.Dataset
    start: Additive | None

    def training(self, rows: Rows) -> lightgbm.Dataset:
        """Keeps no truth: LightGBM has its own labels and weights, in single precision."""
        learner, labels, weights = self.learner, [], []

        def noted(block: LabelledRows) -> LabelledRows:
            labels.append(learner.response.standardised(block.truth.label).astype(np.float32))
            if learner.data.target.is_weighted:
                weights.append((block.truth.label_weight / learner.mean_weight).astype(np.float32))
            return block

        dataset = self._dataset(map(noted, rows.blocks), rows.count)
        dataset.set_label(np.concatenate(labels))
        return dataset.set_weight(np.concatenate(weights)) if weights else dataset

    def holdout(self, rows: Rows) -> BinnedHoldout:
        truths = []

        def noted(block: LabelledRows) -> LabelledRows:
            truth = block.truth
            truths.append(Truth(truth.actual, _compact(truth.weight), _compact(truth.exposure)))
            return block

        return BinnedHoldout(self._dataset(map(noted, rows.blocks), rows.count), truths)

    def _dataset(self, blocks: Iterable[LabelledRows], count: int) -> lightgbm.Dataset:
        starts = []

        def values(block: LabelledRows) -> np.ndarray:
            if self.start:
                starts.append(self.start.raw(block.values))
            return block.values

        stream = _Stream(map(values, blocks), count, self.bins.num_feature())
        no_labels = np.zeros(count, np.float32)
        dataset = lightgbm.Dataset(stream, no_labels, self.bins, params=self.bins.params)
        dataset.construct()
        return dataset.set_init_score(np.concatenate(starts)) if starts else dataset


def _compact(factors: np.ndarray) -> np.ndarray:
    """Ones need no memory."""
    return np.broadcast_to(1.0, len(factors)) if (factors == 1).all() else factors


class _Stream(lightgbm.Sequence):
    """Blocks of any size, as the slices that LightGBM asks for. It asks for them in order."""

    def __init__(self, blocks: Iterator[np.ndarray], rows: int, columns: int) -> None:
        self._blocks, self._rows, self._columns = blocks, rows, columns
        self._rest = np.empty((0, columns))
        self.batch_size = max(1, _PUSHED_VALUES // columns)

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, rows: Any) -> np.ndarray:
        values = unfilled = np.empty((rows.stop - rows.start, self._columns))
        while len(unfilled):
            block = self._rest if len(self._rest) else next(self._blocks)
            taken = min(len(block), len(unfilled))
            unfilled[:taken] = block[:taken]
            unfilled, self._rest = unfilled[taken:], block[taken:]
        return values
