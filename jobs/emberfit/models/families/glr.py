"""MLlib's generalised linear regression.

With a Gaussian family and the identity link it is exactly ridge, so that comes from moments.
"""

from collections.abc import Sequence

from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.families.elastic_net import solve
from emberfit.models.linear import Linear, search_on_moments

CANONICAL_LINKS = {
    "gaussian": "identity",
    "poisson": "log",
    "gamma": "inverse",
    "binomial": "logit",
}


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    settings = [p | {"link": p["link"] or CANONICAL_LINKS[p["family"]]} for p in settings]
    ridges = [p for p in settings if (p["family"], p["link"]) == ("gaussian", "identity")]
    others = [Trial(params) for params in settings if params not in ridges]
    if others:
        _fit_with_mllib(cv, others)
        cv.score(others)
    return [*search_on_moments(cv, ridges, solve), *others]


def _fit_with_mllib(cv: CrossValidation, trials: list[Trial]) -> None:
    from pyspark.ml.regression import GeneralizedLinearRegression

    from emberfit.models.mllib import cached_rows, fitted, recording_failure

    for fold, (selector, train, _) in zip(cv.folds, cv.summaries(), strict=True):
        with cached_rows(cv, selector, fold.train) as rows:
            for trial in (trial for trial in trials if not trial.failure):
                learner = GeneralizedLinearRegression(**trial.params, weightCol="weight")
                with recording_failure(trial), fitted(learner, rows) as model:
                    weights = model.coefficients.toArray()
                    rest = {"intercept": model.intercept, "link": trial.params["link"]}
                    trial.models.append(Linear.of(selector, train, weights, **rest))
