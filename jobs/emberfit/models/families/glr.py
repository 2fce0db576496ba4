"""MLlib's generalised linear regression.

With a Gaussian family and the identity link it is exactly ridge, so that comes from moments.
"""

from collections.abc import Sequence

from emberfit.models.families.elastic_net import solve
from emberfit.models.linear import Linear, search_on_moments
from emberfit.models.problem import Params, Problem, Trial

CANONICAL_LINKS = {
    "gaussian": "identity",
    "poisson": "log",
    "gamma": "inverse",
    "binomial": "logit",
}


def fit(problem: Problem, settings: Sequence[Params]) -> list[Trial]:
    settings = [p | {"link": p["link"] or CANONICAL_LINKS[p["family"]]} for p in settings]
    ridges = [p for p in settings if (p["family"], p["link"]) == ("gaussian", "identity")]
    others = [Trial(params) for params in settings if params not in ridges]
    if others:
        _fit_with_mllib(problem, others)
        problem.score(others)
    return [*search_on_moments(problem, ridges, solve), *others]


def _fit_with_mllib(problem: Problem, trials: list[Trial]) -> None:
    from pyspark.ml.regression import GeneralizedLinearRegression

    from emberfit.models.mllib import cached_rows, fitted, recording_refusal

    for fold, (view, train, _) in zip(problem.folds, problem.summaries(), strict=True):
        with cached_rows(problem, view, fold.train) as rows:
            for trial in (trial for trial in trials if not trial.failure):
                learner = GeneralizedLinearRegression(**trial.params)
                with recording_refusal(trial), fitted(learner, rows) as model:
                    solution = model.coefficients.toArray(), model.intercept
                    trial.models.append(Linear.of(view, train, *solution, trial.params["link"]))
