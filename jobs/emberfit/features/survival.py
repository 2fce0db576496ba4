"""Survival as a target: a row for each period ahead in which a life was at risk.

The log loss of whether the life failed in that period is the survival likelihood. So any family
that fits two classes learns from running and serviced lives, for as long as each was seen.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from emberfit.dataset.hashing import mix, uniform
from emberfit.dataset.partitions import numbers
from emberfit.dataset.plan import KEY, NO_LABEL, SEGMENT, SERIES, Segment, in_segments
from emberfit.features.censoring import Censoring, Outcomes
from emberfit.features.periods import Periods
from emberfit.features.stored import Array, Stored

_TELLING = 8
"""What a life survived before its failure or service is most like failure, so more is kept."""


class AtRisk(NamedTuple):
    row: np.ndarray
    period: np.ndarray
    failed: np.ndarray
    weight: np.ndarray
    """The share of the period that was seen, or 1 for a failure; times the rows that it stands
    for, and the period's own weight."""
    segment: np.ndarray


class Survival(Stored):
    periods: Periods
    censoring: Censoring
    test_censoring: Censoring
    test_segments: list[int]
    time: str | None
    cutoffs: Array
    """Of a split by this time. A period's outcome is known in the block in which it ends."""
    shares: Array
    """For each period: the share of the rows without a failure in it that are learned from."""
    failures: int = 0
    """The lives that failed, outside the test set."""
    counts: dict[int, int] = {}
    """Of the periods at risk in each segment."""

    def life(self, table: pa.Table) -> np.ndarray:
        """Up to the cap, and NaN where it was censored before that."""
        outcomes, cap = Outcomes.of(table), self.periods.cap
        return np.where(outcomes.known_at(cap), np.minimum(outcomes.observed, cap), np.nan)

    def weights(self, table: pa.Table, horizon: float) -> np.ndarray:
        """With which the rows whose outcome at the horizon is known stand for all."""
        outcomes, curves = Outcomes.of(table), (self.test_censoring, self.censoring)
        both = (own.weights(outcomes, horizon) for own in curves)
        return np.where(in_segments(table, self.test_segments), *both)

    def at_risk(self, table: pa.Table) -> AtRisk:
        outcomes, edges, codes = Outcomes.of(table), self.periods.edges, table[SEGMENT].to_numpy()
        row, period = np.nonzero(
            (outcomes.observed[:, None] > edges[:-1]) & (codes != NO_LABEL)[:, None]
        )
        seen = (outcomes.observed[row] - edges[period]) / np.diff(edges)[period]
        failed = outcomes.failed[row] & (seen <= 1)
        block = known = Segment.blocks(codes[row])
        if self.time:
            ends = numbers(table[self.time])[row] + edges[period + 1]
            known = np.searchsorted(self.cutoffs, ends, "right")
        is_near = outcomes.observed <= edges[-1]
        has_ended = outcomes.failed | (is_near & _ends_after_its_rows(table, outcomes))
        share = np.minimum(self.shares[period] * np.where(has_ended[row], _TELLING, 1), 1)
        weight = np.where(failed, 1, np.minimum(seen, 1) / share) * self.periods.weights[period]
        kept = failed | (uniform(mix(table[KEY].to_numpy()[row], period), 0) < share)
        found = row, period, failed, weight, Segment.code(block, known, np.True_)
        return AtRisk(*(own[kept] for own in found))


def _ends_after_its_rows(table: pa.Table, outcomes: Outcomes) -> np.ndarray:
    """A life that still runs is seen for no time past its last row. The table has whole lives."""
    series = table[SERIES].to_numpy()
    last_rows = np.flatnonzero(np.diff(series, append=series[-1:] ^ 1))
    return np.repeat(outcomes.observed[last_rows] > 0, np.diff(last_rows, prepend=-1))
