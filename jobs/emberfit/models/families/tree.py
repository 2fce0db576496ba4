"""MLlib's decision tree. One deep tree for each maxBins serves every smaller maxDepth."""

from collections.abc import Sequence
from itertools import product

from pyspark.ml.regression import DecisionTreeRegressor

from emberfit.engine.tasks import side_by_side
from emberfit.models.mllib import cached_rows, fitted
from emberfit.models.problem import Params, Problem, Trial
from emberfit.models.trees import Tree, Trees, export_trees


def fit(problem: Problem, settings: Sequence[Params]) -> list[Trial]:
    deepest = {p["maxBins"]: p["maxDepth"] for p in sorted(settings, key=lambda p: p["maxDepth"])}

    def grow(at: int) -> dict[int, list[Tree]]:
        learner, trees = DecisionTreeRegressor(seed=problem.spec.seed), {}
        with cached_rows(problem, problem.views[at], problem.folds[at].train) as rows:
            for bins, depth in deepest.items():
                with fitted(learner.setMaxBins(bins).setMaxDepth(depth), rows) as model:
                    trees[bins] = export_trees(model, problem.scratch)
        return trees

    trials = [Trial(params) for params in settings]
    grown = side_by_side(problem.spark, grow, range(len(problem.folds)))
    for (view, trees), trial in product(zip(problem.views, grown, strict=True), trials):
        bins, depth = trial.params["maxBins"], trial.params["maxDepth"]
        trial.models.append(Trees.of(view, trees[bins], [1], depth))
    problem.score(trials)
    return trials
