"""MLlib's decision tree. One deep tree for each maxBins serves every smaller maxDepth."""

from collections.abc import Sequence

from pyspark.ml.regression import DecisionTreeRegressor

from emberfit.models.mllib import cached_rows, failing_only
from emberfit.models.problem import Params, Problem, Trial
from emberfit.models.trees import Trees, export_trees


def fit(problem: Problem, settings: Sequence[Params]) -> list[Trial]:
    trials = [Trial(params) for params in settings]
    for fold, view in zip(problem.folds, problem.views, strict=True):
        with cached_rows(problem, view, fold.train) as rows:
            for bins in dict.fromkeys(params["maxBins"] for params in settings):
                alike = [trial for trial in trials if trial.params["maxBins"] == bins]
                deepest = max(trial.params["maxDepth"] for trial in alike)
                learner = DecisionTreeRegressor(
                    maxDepth=deepest, maxBins=bins, seed=problem.spec.seed
                )
                with failing_only(alike):
                    trees = export_trees(learner.fit(rows), problem.scratch)
                    for trial in alike:
                        trial.models.append(Trees.of(view, trees, [1], trial.params["maxDepth"]))
    problem.score(trials)
    return trials
