"""The subsets of rows that a regression is measured on, and which of them to judge it by."""

from dataclasses import dataclass
from typing import Any

from emberfit.ingest.result import IngestResult
from emberfit.models.objectives import OBJECTIVES, Censored, Objective
from emberfit.report.formats import counted
from emberfit.results.regression import EvaluateResult, SplitResult
from emberfit.spec.regression import RegressionSpec

_SHORTFALL = 0.05
_TIME_UNITS = ("cycle", "step", "second", "minute", "hour", "day", "week", "month", "year")


@dataclass(frozen=True)
class Subset:
    key: str
    """In metrics.json."""
    name: str
    count: int
    noun: str
    """What it counts: units or rows."""
    metrics: dict[str, Any]
    objective: Objective
    baseline: float | None = None
    """The objective's metric for the best constant, where that is a fair rival."""

    @property
    def size(self) -> str:
        return counted(self.count, self.noun)

    @property
    def error(self) -> float | None:
        return self.metrics.get(self.objective.metric)

    @property
    def gain(self) -> float:
        """The share of the baseline's error that the model saves."""
        return 1 - self.error / self.baseline if self.baseline and self.error is not None else 0

    def falls_short_of(self, level: float) -> bool:
        """Whether the intervals cover less, by two standard errors and by enough to matter."""
        coverage, noise = self.metrics.get("coverage"), (level * (1 - level) / self.count) ** 0.5
        return coverage is not None and level - coverage > max(2 * noise, _SHORTFALL)


def subsets(split: SplitResult, evaluate: EvaluateResult) -> list[Subset]:
    """The one that says most about the model in use comes first."""
    metrics, objective, found = evaluate.metrics, OBJECTIVES[split.loss], []
    if "last_cycle" in metrics and is_judged_in_service(objective, evaluate.at_last_rows):
        name = "Test units' last rows" if evaluate.at_last_rows else "Units in service"
        found.append(_of_units("last_cycle", name, metrics["last_cycle"], OBJECTIVES["squared"]))
    if "all_units" in metrics:
        found.append(_of_units("all_units", "All units in turn", metrics["all_units"], objective))
    names = {"test": "Test rows", "validation": "Validation rows", "train": "Training rows"}
    for key in filter(metrics.__contains__, names):
        # The constant was fitted on the training and validation rows.
        baseline = metrics["baseline"][objective.metric] if key == "test" else None
        rows = split.rows[key]
        found.append(Subset(key, names[key], rows, "row", metrics[key], objective, baseline))
    return found


def is_judged_in_service(objective: Objective, at_last_rows: bool) -> bool:
    """Where lives are censored, those that failed are no fair sample of the units in service."""
    return at_last_rows or not isinstance(objective, Censored)


def is_dated(spec: RegressionSpec, ingest: IngestResult) -> bool:
    time = ingest.profiles.get(spec.data.time or "")
    return bool(time and time.type in ("date", "timestamp"))


def life_unit(spec: RegressionSpec, ingest: IngestResult) -> str:
    """What a remaining life is counted in, as a plural. Nothing for another target."""
    if not spec.data.life:
        return ""
    time = "day" if is_dated(spec, ingest) else spec.data.time or ""
    word = time.casefold().removesuffix("s")
    return f"{word}s" if word in _TIME_UNITS else f"units of {time}"


def _of_units(key: str, name: str, metrics: dict[str, Any], objective: Objective) -> Subset:
    baseline = metrics[f"baseline_{objective.metric}"]
    return Subset(key, name, metrics["units"], "unit", metrics, objective, baseline)
