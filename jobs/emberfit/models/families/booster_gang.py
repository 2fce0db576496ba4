"""Boosting one fold in a gang of tasks. Each holds a share of the rows, and all grow each tree.

LightGBM adds up the tasks' histograms over its own sockets. It waits for ever for a task that has
stopped, so whatever ends the rounds must be the same in all of them.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, inf
from time import monotonic

import lightgbm
import numpy as np

from emberfit.dataset.partitions import read_partition
from emberfit.dataset.plan import SEGMENT, in_segments
from emberfit.execution.gang import Gang
from emberfit.models.boosted import Boosted
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.families.binned import LabelledRows, Rows
from emberfit.models.families.booster import Booster
from emberfit.models.learner import Fit, GridSearch, Job
from emberfit.models.links import TINY

WATCHED_ROWS = 50_000
"""The sample of the holdout that every task holds, to see when to stop."""
SILENT_MINUTES = 10
"""How long a task waits for another's histograms."""


def fit_in_gang(cv: CrossValidation, settings: Sequence[Params], tasks: int) -> list[Trial]:
    """One gang fits the folds and settings in turn."""
    learners, counts = GangBooster.for_folds(cv, tasks), _count_rows(cv)
    grid = GridSearch.of(cv, settings, tasks)

    def work(gang: Gang) -> list[Job]:
        own = [
            replace(learner, gang=gang, train_counts=train, holdout_counts=holdout)
            for learner, (train, holdout) in zip(learners, counts, strict=True)
        ]
        return list(grid.work(own, grid.jobs))

    trials = grid.trials(cv.executor.gang(work, tasks)[0])
    note = f"LightGBM was trained across {tasks} tasks, since its rows exceed train.memory_mb"
    return [trial if trial.failure else replace(trial, note=note) for trial in trials]


def _count_rows(cv: CrossValidation) -> np.ndarray:
    """Folds × (training, holdout) × partitions."""
    folds = cv.folds

    def count(partition: str) -> list[list[int]]:
        table = read_partition(partition, [SEGMENT])
        return [[in_segments(table, own).sum() for own in (f.train, f.holdout)] for f in folds]

    counts = cv.executor.map_partitions(lambda own: map(count, own), cv.data.partitions)
    return np.moveaxis(np.array(counts), 0, -1)


@dataclass(frozen=True)
class GangBooster(Booster):
    train_counts: Sequence[int] = ()
    holdout_counts: Sequence[int] = ()
    """The fold's rows in each partition."""

    def learn(self, params: Params, deadline: float) -> Fit:
        fold = self.binned  # first: once connected, LightGBM would choose its bins another way
        if self.response.link == "log":
            _avoid_only_zeros(fold.train)
            # It would average the logarithms of the tasks' means. Ours is 1, so 0 is the start.
            params = params | {"boost_from_average": False}
        booster = lightgbm.Booster(self.settings(params) | self._network(), fold.train)
        try:
            sums = self.boost(booster, fold, params["rounds"], Timer(self.gang, deadline).is_late)
        finally:
            booster.free_network()  # the process has only one, and Spark uses the process again
        return Fit(model=_without_addresses(self.model(booster, None)), sums=_of_share(sums))

    def rows_to_bin(self) -> tuple[Rows, list[Rows]]:
        """The holdouts are the sample that all tasks watch, and this task's share, if any."""
        train = self._share(self.fold.train, self.train_counts)
        if not self.fold.holdout:
            return train, []
        share = self._share(self.fold.holdout, self.holdout_counts)
        return train, [self._watched(), share] if share.count else [self._watched()]

    def _watched(self) -> Rows:
        # From partitions that have such rows: a short holdout may be missing from the first ones.
        counts = zip(self.data.partitions, self.holdout_counts, strict=True)
        data = replace(self.data, partitions=[partition for partition, rows in counts if rows])
        blocks = list(replace(self, data=data).sample(self.fold.holdout, WATCHED_ROWS))
        return Rows(blocks, sum(map(len, blocks)))

    def _share(self, segments: list[int], counts: Sequence[int]) -> Rows:
        """An equal run of the rows, so no task is empty however they lie in the partitions."""
        edges, rank = np.cumsum([0, *counts]), self.gang.rank
        start, end = (int(edges[-1]) * at // self.gang.size for at in (rank, rank + 1))
        first = np.searchsorted(edges, start, "right") - 1
        data = replace(self.data, partitions=self.data.partitions[first:])
        blocks = map(self.block, data.batches(segments))
        return Rows(_between(blocks, start - edges[first], end - edges[first]), end - start)

    def _network(self) -> Params:
        addresses, rank = self.gang.addresses(), self.gang.rank
        return {
            "tree_learner": "data",
            "num_machines": self.gang.size,
            # Unless told its rank, LightGBM looks for its address among the network interfaces.
            "machines": ",".join([f"rank={rank}", *addresses]),
            "local_listen_port": int(addresses[rank].rpartition(":")[2]),
            "time_out": SILENT_MINUTES,
        }


@dataclass
class Timer:
    """Ends every task at the same round. Agreeing is slow, so they agree on many at a time."""

    gang: Gang
    deadline: float
    agreed_rounds: float = 1
    began: float = field(default_factory=monotonic)

    def is_late(self, done: int) -> bool:
        if self.deadline < inf and done == self.agreed_rounds:
            now = monotonic()
            affordable = (self.deadline - now) * done / (now - self.began)
            self.agreed_rounds += self.gang.least(ceil(affordable / 2))  # the pace may fall
            return self.agreed_rounds <= done
        return False


def _between(blocks: Iterable[LabelledRows], start: int, end: int) -> Iterator[LabelledRows]:
    """The rows from `start` up to `end`, counted through all blocks."""
    for block in blocks:
        if start < len(block):
            yield block[max(start, 0) : end]
        start, end = start - len(block), end - len(block)
        if end <= 0:
            return


def _avoid_only_zeros(train: lightgbm.Dataset) -> None:
    """LightGBM refuses counts that are all 0, as one task's share of rare events may be."""
    labels = np.asarray(train.get_label())
    if not labels.any():
        train.set_label(np.full_like(labels, TINY))


def _of_share(sums: list[np.ndarray]) -> np.ndarray:
    """From the sums of the watched sample and, if this task has one, of its share."""
    if not sums:
        return np.empty(0)
    return sums[1] if len(sums) > 1 else np.zeros_like(sums[0])


def _without_addresses(model: Boosted) -> Boosted:
    """LightGBM writes its settings into a model, which travels further than the cluster."""
    text = re.sub(r"^\[(machines|local_listen_port): .*\n", "", model.text, flags=re.M)
    return model.model_copy(update={"text": text})
