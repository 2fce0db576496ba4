"""Judging the chance of failure within a horizon, from sums that tasks can add up."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pandas as pd
from typing_extensions import TypedDict

from emberfit.features.censoring import Outcomes
from emberfit.features.moments import ratio
from emberfit.models.classification import THRESHOLDS, describe, histogram, ranking_metrics

_AGE_BANDS = 40
_PRIOR_ROWS = 100
"""A band of age with fewer rows than this stays near the overall share."""


class Alarms(TypedDict):
    """What comes of flagging every row whose risk reaches the threshold. Counts are of lives."""

    threshold: float
    flagged: int
    caught: int
    """Failed within the horizon of a flag."""
    false_alarms: int
    """Not caught, and seen to outlast a flag's horizon. The rest were serviced, or still run."""
    lead_time: float | None
    """The median, from a caught life's first flag to its failure."""


class RiskReport(TypedDict):
    horizon: float
    lives: int
    failures: int
    predicted: list[float]
    observed: list[float]
    alarms: list[Alarms]


@dataclass(frozen=True)
class RiskSums:
    histogram: np.ndarray
    squared: np.ndarray
    by_age: np.ndarray
    """The weight, and that of failures, in each band of age: of the judged rows, then of those
    outside the test set, from which the baseline learns."""
    lives: np.ndarray
    """All of them, and those that failed."""
    alarms: np.ndarray
    """Flagged, caught and false, at each threshold."""
    leads: list[tuple[float, float]]
    """A threshold and a lead time, for each life that it caught."""

    @classmethod
    def of(cls, rows: pd.DataFrame, risk: np.ndarray, weight: np.ndarray, horizon: float) -> Self:
        """Rows have `series`, `age`, `observed`, `failed`, `split` and `judged`."""
        outcomes = Outcomes(rows.observed.to_numpy(), rows.failed.to_numpy())
        rows = rows[["series", "age", "observed", "failed", "split", "judged"]].assign(
            prediction=risk,
            weight=weight,
            actual=outcomes.fail_within(horizon),
            known=outcomes.known_at(horizon),
        )
        judged = rows[rows.judged]
        return cls(
            histogram(judged),
            np.array(judged.weight @ (judged.prediction - judged.actual) ** 2),
            np.array([_by_age(own, horizon) for own in (judged, rows[rows.split != "test"])]),
            np.array([judged.series.nunique(), judged.series[judged.failed].nunique()]),
            *_alarms(judged),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def metrics(self) -> dict[str, float]:
        """Beside those of the share that fails at each age."""
        (weight, failing), (seen, failed) = self.by_age
        overall = ratio(failed.sum(), seen.sum())
        by_age = (failed + _PRIOR_ROWS * overall) / (seen + _PRIOR_ROWS)
        share = float(ratio(failing.sum(), weight.sum(), np.nan))
        spread = weight.sum() * share * (1 - share)
        missed = failing @ (1 - by_age) ** 2 + (weight - failing) @ by_age**2
        of_age = ranking_metrics(self.by_age[0][:, np.argsort(by_age)])
        return ranking_metrics(self.histogram) | {
            "brier_skill": 1 - float(ratio(self.squared, spread, np.nan)),
            "predicted": float(ratio(self.histogram[2].sum(), weight.sum(), np.nan)),
            "observed": share,
            "age_average_precision": of_age["average_precision"],
            "age_brier_skill": 1 - float(ratio(missed, spread, np.nan)),
        }

    def report(self, horizon: float) -> RiskReport:
        leads = pd.DataFrame(self.leads, columns=["threshold", "lead"]).groupby("threshold").lead
        medians, alarms = (
            leads.median().to_dict(),
            zip(THRESHOLDS, self.alarms.tolist(), strict=True),
        )
        calibration = describe(self.histogram, "predicted")
        return {
            "horizon": horizon,
            "lives": int(self.lives[0]),
            "failures": int(self.lives[1]),
            "predicted": calibration["predicted"],
            "observed": calibration["observed"],
            "alarms": [
                Alarms(
                    threshold=at,
                    flagged=n,
                    caught=hit,
                    false_alarms=miss,
                    lead_time=medians.get(at),
                )
                for at, (n, hit, miss) in alarms
            ],
        }


def _by_age(rows: pd.DataFrame, horizon: float) -> np.ndarray:
    band = np.minimum(3 * np.log2(1 + rows.age.to_numpy() / horizon), _AGE_BANDS - 1).astype(int)
    terms = rows.weight, rows.weight * rows.actual
    return np.array([np.bincount(band, own, _AGE_BANDS) for own in terms], float)


def _alarms(rows: pd.DataFrame) -> tuple[np.ndarray, list[tuple[float, float]]]:
    counts, leads = [], []
    for threshold in THRESHOLDS:
        rows = rows[rows.prediction >= threshold]
        lives = rows.groupby("series")[["actual", "known", "observed"]].max()
        caught = lives.actual.astype(bool)
        counts.append([len(lives), caught.sum(), (lives.known & ~caught).sum()])
        leads += [(threshold, lead) for lead in lives.observed[caught]]
    return np.array(counts), leads
