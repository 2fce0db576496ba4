"""What it means to be right. An objective owns its loss, link, metric, baseline and intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from emberfit.features.target import Truth
from emberfit.models.intervals import Intervals
from emberfit.models.links import LINKS, TINY, Link
from emberfit.spec.families import Loss

MOST_MARGIN = 0.25


class Objective:
    """Squared error, which the others vary."""

    metric, title = "rmse", "RMSE"
    """Its key among the metrics, and its name in a sentence."""
    baseline_title = "the mean"
    link: Link = LINKS["identity"]
    lightgbm: dict[str, Any] = {"objective": "l2"}
    labels = "any numbers"
    least_gain = 0.02
    """A smaller share of the metric is no clear difference."""
    is_probability = False

    def accepts(self, low: float, high: float) -> bool:
        """Whether labels in this range have a loss."""
        return True

    def loss(self, actual: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return (actual - prediction) ** 2

    def score(self, mean_loss: Any, scale: float) -> Any:
        """The metric, from the mean loss of labels that were divided by `scale`."""
        return scale * mean_loss**0.5

    def margin(self, noise: float) -> float:
        """The share by which two metrics must differ for that to be clear: two standard errors,
        of which `noise` is one, as a share of the loss. A large gap is clear on however few rows.
        """
        spread = self.score(1 + 2 * noise, 1) - 1
        return float(np.clip(spread, self.least_gain, MOST_MARGIN))

    def variance(self, label: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Of a label around its mean, up to a factor."""
        return np.ones_like(mean)

    def baseline(self, mean: float, sample: Callable[[], np.ndarray]) -> float:
        """The best constant, from the label's mean or from rows of a label and its weight."""
        return mean

    def intervals(
        self, prediction: np.ndarray, truth: Truth, group: np.ndarray, level: float
    ) -> Intervals:
        return Intervals.calibrate(prediction, truth, group, level)

    def sums(self, truth: Truth, rate: np.ndarray) -> np.ndarray:
        """The rows' weight, and the weighted sums of their loss and their squared error."""
        prediction, weight = rate * truth.exposure, truth.weight
        terms = 1, self.loss(truth.actual, prediction), (truth.actual - prediction) ** 2
        return np.array([(weight * term).sum() for term in terms])

    def newton_step(self, label: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Residuals on the link's scale, and their weights: least squares on them lowers the
        loss. This is the iteratively reweighted least squares of generalised linear models."""
        slope = np.maximum(self.link.slope(mean), TINY)
        return (label - mean) / slope, slope**2 / self.variance(label, mean)


class Absolute(Objective):
    metric, title, baseline_title = "mae", "MAE", "the median"
    lightgbm = {"objective": "l1"}

    def loss(self, actual: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return np.abs(actual - prediction)

    def score(self, mean_loss: Any, scale: float) -> Any:
        return scale * mean_loss

    def variance(self, label: np.ndarray, mean: np.ndarray) -> np.ndarray:
        errors = np.abs(label - mean)
        return np.maximum(errors, 0.05 * np.median(errors) + TINY)

    def baseline(self, mean: float, sample: Callable[[], np.ndarray]) -> float:
        label, weight = sample().T
        return float(np.quantile(label, 0.5, weights=weight, method="inverted_cdf"))


class Tweedie(Objective):
    """For labels whose variance is their mean to a power. The loss is the unit deviance."""

    metric, title = "tweedie_deviance", "Tweedie deviance"
    link, power = LINKS["log"], 1.5
    lightgbm = {"objective": "tweedie", "tweedie_variance_power": power}
    labels, least_gain = "values of 0 or more", 0.01

    def accepts(self, low: float, high: float) -> bool:
        return low >= 0

    def loss(self, actual: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        # A least-squares model may predict 0 where something happens. That is dear, but finite.
        return 2 * self._half_deviance(actual, np.maximum(prediction, 1e-4 * actual + 1e-300))

    def _half_deviance(self, actual: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return 2 * (np.sqrt(actual) - np.sqrt(mean)) ** 2 / np.sqrt(mean)

    def score(self, mean_loss: Any, scale: float) -> Any:
        return scale ** (2 - self.power) * mean_loss

    def variance(self, label: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return np.maximum(mean, TINY) ** self.power

    def intervals(
        self, prediction: np.ndarray, truth: Truth, group: np.ndarray, level: float
    ) -> Intervals:
        return Intervals.calibrate(prediction, truth, group, level, growth=0.75)


class Poisson(Tweedie):
    metric, title, power = "poisson_deviance", "Poisson deviance", 1
    # LightGBM's default for this safeguard halves every step.
    lightgbm = {"objective": "poisson", "poisson_max_delta_step": 0.1}

    def _half_deviance(self, actual: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return actual * np.log(np.where(actual > 0, actual / mean, 1)) - actual + mean


class Gamma(Tweedie):
    metric, title, power = "gamma_deviance", "gamma deviance", 2
    lightgbm, labels = {"objective": "gamma"}, "values above 0"

    def accepts(self, low: float, high: float) -> bool:
        return low > 0

    def _half_deviance(self, actual: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return actual / mean - np.log(actual / mean) - 1


class Binary(Objective):
    metric, title, baseline_title = "log_loss", "log loss", "the overall share"
    link, lightgbm = LINKS["logit"], {"objective": "binary"}
    labels, least_gain, is_probability = "two values", 0.01, True

    def accepts(self, low: float, high: float) -> bool:
        return (low, high) == (0, 1)

    def loss(self, actual: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return -np.log(np.clip(np.where(actual > 0, prediction, 1 - prediction), TINY, 1))

    def score(self, mean_loss: Any, scale: float) -> Any:
        return mean_loss

    def variance(self, label: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return np.maximum(mean * (1 - mean), TINY)

    def intervals(
        self, prediction: np.ndarray, truth: Truth, group: np.ndarray, level: float
    ) -> Intervals:
        return Intervals.for_probabilities(prediction, truth, level)


class Censored(Objective):
    """Survival, as it is judged: by the error in lives, weighted for those that were censored.
    It is learned as two classes, in `features.hazards`."""

    def baseline(self, mean: float, sample: Callable[[], np.ndarray]) -> float:
        label, weight = sample().T
        return float(np.average(label, weights=weight))


OBJECTIVES: dict[Loss, Objective] = {
    "squared": Objective(),
    "absolute": Absolute(),
    "poisson": Poisson(),
    "gamma": Gamma(),
    "tweedie": Tweedie(),
    "binary": Binary(),
    "survival": Censored(),
}
