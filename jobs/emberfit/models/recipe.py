"""What a search settles. Fitted on other rows, a recipe gives their model with no new search."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from emberfit.dataset.partitions import numbers
from emberfit.features.dataset import Batch
from emberfit.models.blend import Blend
from emberfit.models.cross_validation import CrossValidation, Params
from emberfit.models.holdout import MAX_ROWS
from emberfit.models.intercept_correction import InterceptCorrection
from emberfit.models.intervals import Intervals
from emberfit.models.pipeline import Pipeline, Types
from emberfit.models.search import refit


@dataclass(frozen=True)
class Recipe:
    weights: dict[str, float]
    params: dict[str, Params]
    """By family."""

    @classmethod
    def parse(cls, model: dict[str, Any]) -> Self:
        """From what `describe` gives."""
        if model["family"] != "blend":
            return cls({model["family"]: 1.0}, {model["family"]: model["params"]})
        params = {family: dict(own) for family, own in model["params"].items()}
        return cls({family: own.pop("weight") for family, own in params.items()}, params)

    def describe(self) -> dict[str, Any]:
        if len(self.weights) == 1:
            (family,) = self.weights
            return {"family": family, "params": self.params[family]}
        members = {name: {"weight": w, **self.params[name]} for name, w in self.weights.items()}
        return {"family": "blend", "params": members}

    def fit(
        self, cv: CrossValidation, intervals: Intervals, keys: Types, time: str | None
    ) -> Pipeline:
        """On the search's single fold."""
        models: list[Any] = cv.executor.concurrently(
            lambda family: refit(cv, family, self.params[family]), self.weights
        )
        members = dict(zip(self.weights, models, strict=True))
        blend = Blend(models=members, weights=self.weights, bounds=cv.data.target.bounds)
        pipeline = Pipeline.of(cv, blend, intervals, keys)
        return pipeline.model_copy(update={"correction": _correction(cv, blend, time)})

    def __str__(self) -> str:
        if len(self.weights) > 1:
            return "a blend of " + ", ".join(f"{w:.0%} {name}" for name, w in self.weights.items())
        (family,) = self.weights
        params = ", ".join(f"{key} {value}" for key, value in self.params[family].items())
        return f"{family} ({params})" if params else family


def _correction(cv: CrossValidation, blend: Blend, time: str | None) -> InterceptCorrection | None:
    data, objective = cv.data, cv.objective
    forecasts = data.plan.by == "time" and not cv.spec.data.life
    if not (forecasts and time and time in data.features.encoder.columns):
        return None

    def residuals(batch: Batch) -> np.ndarray:
        times = numbers(batch.table[time])[batch.wanted]
        residual, weight = objective.newton_step(batch.label, batch.predictions(blend.predict))
        return np.column_stack([times, residual, weight * batch.truth.label_weight])

    rows = data.sample(cv.executor, cv.folds[0].train, MAX_ROWS, residuals)
    return InterceptCorrection.fit(time, objective.link.name, *rows.T)
