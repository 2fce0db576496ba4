"""What a search settles. Fitted on other rows, a recipe gives their model with no new search."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import Any, Self

from emberfit.engine.tasks import side_by_side
from emberfit.models.blend import Blend, Bounds
from emberfit.models.problem import Params, Problem
from emberfit.models.search import refit
from emberfit.spec.regression import RegressionSpec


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

    def fit(self, problem: Problem) -> Blend:
        """On the problem's single fold."""
        models: list[Any] = side_by_side(
            problem.spark, lambda family: refit(problem, family, self.params[family]), self.weights
        )
        members = dict(zip(self.weights, models, strict=True))
        return Blend(models=members, weights=self.weights, bounds=label_bounds(problem.spec))

    def __str__(self) -> str:
        if len(self.weights) > 1:
            return "a blend of " + ", ".join(f"{w:.0%} {name}" for name, w in self.weights.items())
        (family,) = self.weights
        params = ", ".join(f"{key} {value}" for key, value in self.params[family].items())
        return f"{family} ({params})" if params else family


def label_bounds(spec: RegressionSpec) -> Bounds:
    return Bounds(low=0, high=spec.cap or inf) if spec.data.life else Bounds()
