"""Setting up survival as a target: how far ahead to look, and which periods to learn from."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from operator import add

import numpy as np

from emberfit.dataset.columns import OBSERVED, UNCAPPED
from emberfit.dataset.partitions import read_partition
from emberfit.dataset.plan import KEY, SEGMENT, SERIES, Plan, in_segments
from emberfit.dataset.sampling import in_sample
from emberfit.errors import DataError
from emberfit.execution.executor import Executor
from emberfit.features.censoring import Censoring, Outcomes
from emberfit.features.periods import Periods
from emberfit.features.survival import Survival
from emberfit.spec.data import Life
from emberfit.spec.regression import RegressionSpec

SAMPLE = 500_000
FOLLOWED = 0.3
"""With no cap, lives are predicted as far ahead as this share of the rows is followed."""
PER_FAILURE, FEWEST = 16, 60_000
"""Periods without a failure to learn from, for each with one, and in all. More add only time."""


@dataclass(frozen=True)
class SurvivalFinder:
    executor: Executor
    spec: RegressionSpec
    partitions: list[str]
    plan: Plan
    cutoffs: np.ndarray

    def find(self) -> tuple[Survival, list[str]]:
        """And what the user should know of it."""
        life, plan = self.spec.data.life, self.plan
        assert life
        segments = plan.segments("train", "validation")
        outcomes = self._sample(segments)
        censoring = Censoring.of(outcomes)
        cap = life.cap or _cap(outcomes, censoring, life)
        periods = Periods.up_to(cap, life.horizons)
        self._check(outcomes, periods)
        survival = Survival(
            periods=periods,
            censoring=censoring,
            test_censoring=Censoring.of(self._sample(plan.segments("test"))),
            test_segments=plan.segments("test"),
            time=self.spec.data.time if plan.by == "time" else None,
            cutoffs=self.cutoffs,
            shares=_shares(outcomes, periods, plan.rows(segments)),
        )
        counted = {"counts": self._counts(survival), "failures": self._failures(segments)}
        survival = survival.model_copy(update=counted)
        return survival, list(_notes(survival, life.cap))

    def _sample(self, segments: list[int]) -> Outcomes:
        share = SAMPLE / self.plan.rows(segments)

        def of_partition(partition: str) -> Iterator[list[Outcomes]]:
            table = read_partition(partition, [OBSERVED, UNCAPPED, KEY, SEGMENT])
            table = table.filter(in_segments(table, segments))
            rows = np.arange(len(table))[in_sample(table[KEY].to_numpy(), share)]
            yield [Outcomes.of(table.take(rows))]

        found = self.executor.reduce(of_partition, add, self.partitions)
        return Outcomes(*(np.concatenate(own) for own in zip(*map(_arrays, found), strict=True)))

    def _counts(self, survival: Survival) -> dict[int, int]:
        needed = [OBSERVED, UNCAPPED, KEY, SEGMENT, SERIES, *filter(None, [survival.time])]

        def of_partition(partition: str) -> Iterator[Counter[int]]:
            segments = survival.at_risk(read_partition(partition, needed)).segment
            codes, counts = np.unique_counts(segments)
            yield Counter(dict(zip(codes.tolist(), counts.tolist(), strict=True)))

        return dict(sorted(self.executor.reduce(of_partition, add, self.partitions).items()))

    def _failures(self, segments: list[int]) -> int:
        def of_partition(partition: str) -> Iterator[int]:
            table = read_partition(partition, [UNCAPPED, SERIES, SEGMENT])
            yield len(table.filter(in_segments(table, segments)).drop_null()[SERIES].unique())

        return self.executor.reduce(of_partition, add, self.partitions)

    def _check(self, outcomes: Outcomes, periods: Periods) -> None:
        source, longest = self.spec.data.train, outcomes.observed.max()
        if not outcomes.fail_within(periods.edges[-1]).any():
            raise DataError(
                f"{source}: no training row is followed by a failure within "
                f"{periods.edges[-1]:g}. Check data.life, or add units that failed."
            )
        if not outcomes.failed.all() and max(periods.horizons, default=0) > longest:
            raise DataError(
                f"{source}: no life is seen for over {longest:g} after a row, so nothing tells "
                f"the risk within {periods.horizons[-1]:g}. Shorten data.life.horizons, which are "
                "in the time column's units, or in days for dates."
            )


def _cap(outcomes: Outcomes, censoring: Censoring, life: Life) -> float:
    """Where few lives fail, the far future would take effort from the horizons and tell little."""
    followed = max([float(f"{censoring.time_of(FOLLOWED):.2g}"), *life.horizons])
    return min(followed, life.reach) if life.reach and outcomes.failed.mean() < 0.5 else followed


def _arrays(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    return outcomes.observed, outcomes.failed


def _shares(sample: Outcomes, periods: Periods, rows: int) -> np.ndarray:
    """Each period gets the same number of rows, if it has so many."""
    scale = rows / len(sample.observed)
    failures = scale * sample.fail_within(periods.edges[-1]).sum()
    at_risk = [scale * (sample.observed > start).sum() for start in periods.edges[:-1]]
    each = ceil(max(PER_FAILURE * failures, FEWEST) / len(periods))
    return np.minimum(each / np.maximum(at_risk, 1), 1)


def _notes(survival: Survival, cap: float | None) -> Iterator[str]:
    if not cap:
        yield (f"Lives are predicted up to {survival.periods.cap:,g} (data.life.cap)")
    if (least := survival.shares.min()) < 1:
        yield (
            f"The models learn from every failure, and from a weighted sample of {least:.0%} or "
            "more of the periods without one"
        )
