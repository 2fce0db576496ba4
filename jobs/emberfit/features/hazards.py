"""The rows that the families learn survival from: one for each period at risk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from emberfit.dataset.partitions import read_partition
from emberfit.dataset.plan import KEY, SEGMENT, SERIES, Segment, with_their_lives
from emberfit.features.dataset import Batch, Dataset
from emberfit.features.periods import PERIOD
from emberfit.features.survival import Survival
from emberfit.features.target import Bounds, Target

_FAILED = Target(column="failed", loss="binary", bounds=Bounds(low=0, high=1), weight="weight")


def for_learning(data: Dataset) -> Dataset:
    """The same data, unless its target is survival."""
    if not (survival := data.target.survival):
        return data
    blocks = {Segment.of(code).block for code in data.plan.counts}
    counts = {c: n for c, n in survival.counts.items() if blocks.issuperset(Segment.of(c)[:2])}
    plan = data.plan.model_copy(update={"counts": counts})
    features = data.features.then(survival.periods, [*data.features.names, PERIOD])
    return Hazards(data.partitions, plan, _FAILED, features, data, survival)


@dataclass(frozen=True)
class Hazards(Dataset):
    lives: Dataset
    survival: Survival

    def of_rows(self, segments: Sequence[int]) -> list[int]:
        blocks = {Segment.of(code).block for code in segments}
        return [code for code in self.lives.plan.counts if Segment.of(code).block in blocks]

    def batches(self, segments: Sequence[int], partition: str | None = None) -> Iterator[Batch]:
        needed = list(dict.fromkeys([*self.lives.columns, KEY]))
        for each in [partition] if partition else self.partitions:
            table = with_their_lives(read_partition(each, needed), self.of_rows(segments))
            for chunk in self.features.chunks(table):
                if batch := self._batch(chunk, segments):
                    yield batch

    def _batch(self, chunk: pa.Table, segments: Sequence[int]) -> Batch | None:
        at_risk = self.survival.at_risk(chunk)
        wanted = np.isin(at_risk.segment, segments)
        row, period, failed, weight, segment = (own[wanted] for own in at_risk)
        if not len(row):
            return None
        weight = weight * self.lives.target.weights(chunk)[row]
        columns = {"failed": failed * 1.0, "weight": weight, SEGMENT: segment}
        table = pa.table(columns | {SERIES: chunk[SERIES].take(row)})
        frame = self.survival.periods.of_rows(self.features.apply(chunk), row, period)
        return Batch(table, frame, slice(None), self.target)
