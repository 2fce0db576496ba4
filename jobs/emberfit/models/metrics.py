"""Error metrics, from sums that tasks can add up."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from emberfit.features.target import Target
from emberfit.models.objectives import OBJECTIVES

BOOTSTRAP_DRAWS, _MOST_POOLS = 1000, 500

Term = tuple[str, np.ndarray]


def error_terms(rows: pd.DataFrame, target: Target, baseline: float) -> Iterator[Term]:
    """For rows of actual, prediction, lower, upper, weight and exposure: what the metrics sum.

    Errors are in units of the target's scale, so that their squares fit in a double.
    """
    loss, weight = OBJECTIVES[target.loss].loss, rows.weight.to_numpy()
    actual, prediction = (rows[own].to_numpy() / target.scale for own in ("actual", "prediction"))
    guess = baseline / target.scale * rows.exposure.to_numpy()
    # The label's spread is summed around a value near its mean, which a rate need not be.
    gap = actual if target.exposure else actual - guess
    yield from {"rows": np.ones(len(rows)), "weight": weight, "gap": weight * gap}.items()
    yield "gap_squared", weight * gap**2
    ours, theirs = weight * loss(actual, prediction), weight * loss(actual, guess)
    yield from {"loss": ours, "baseline_loss": theirs, "gain_squared": (theirs - ours) ** 2}.items()
    for prefix, guessed in (("", prediction), ("baseline_", guess)):
        yield f"{prefix}squared", weight * (guessed - actual) ** 2
        yield f"{prefix}absolute", weight * np.abs(guessed - actual)
        yield f"{prefix}signed", weight * (guessed - actual)
    yield "covered", weight * rows.actual.between(rows.lower, rows.upper).to_numpy()
    yield "width", weight * (rows.upper - rows.lower).to_numpy()


def sums_by(terms: Iterable[Term], by: pd.Series) -> pd.DataFrame:
    """One row for each value of the categorical `by` that occurs."""
    codes, names = by.cat.codes.to_numpy(np.intp), by.cat.categories.astype(str)
    sums = pd.DataFrame({name: np.bincount(codes, own, len(names)) for name, own in terms}, names)
    return sums[sums["rows"] > 0]


def model_metrics(sums: Any, target: Target) -> dict[str, Any]:
    """From one row of summed terms, or from a table of them."""
    if OBJECTIVES[target.loss].is_probability:  # whose intervals bound a chance, not an outcome
        return _errors(sums, "", target)
    covered, width = (sums[name] / sums["weight"] for name in ("covered", "width"))
    return _errors(sums, "", target) | {"coverage": covered, "width": width}


def baseline_metrics(sums: Any, target: Target) -> dict[str, Any]:
    return _errors(sums, "baseline_", target)


def noise_of_gain(sums: Any) -> float:
    """The standard error of what the model gains on the baseline, as a share of that one's loss."""
    if np.isnan(_label_spread(sums)) or not sums["baseline_loss"]:
        return np.inf  # on rows that all have one label, any nearer constant gains on every row
    gain = sums["baseline_loss"] - sums["loss"]
    spread = max(sums["gain_squared"] - gain**2 / sums["rows"], 0) ** 0.5
    return spread / sums["baseline_loss"]


def _label_spread(sums: Any) -> Any:
    """Undefined for a constant label, whose spread is only rounding."""
    spread = sums["gap_squared"] - sums["gap"] ** 2 / sums["weight"]
    return np.where(spread > 1e-12 * sums["gap_squared"], spread, np.nan)


def _errors(sums: Any, prefix: str, target: Target) -> dict[str, Any]:
    weight, objective = sums["weight"], OBJECTIVES[target.loss]
    squared, absolute, loss = (sums[prefix + name] for name in ("squared", "absolute", "loss"))
    rmse, mae = target.scale * (squared / weight) ** 0.5, target.scale * absolute / weight
    with np.errstate(over="ignore"):
        mse = np.square(rmse)
    own = {"bias": target.scale * sums[prefix + "signed"] / weight}
    own[objective.metric] = objective.score(loss / weight, target.scale)
    return {"r2": 1 - squared / _label_spread(sums), "mse": mse, "rmse": rmse, "mae": mae} | own


def nasa_penalty(error: Any) -> Any:
    """exp(−d/13) − 1 for early and exp(d/10) − 1 for late predictions, d = predicted − true."""
    with np.errstate(over="ignore"):
        return np.expm1(np.where(error < 0, -error / 13, error / 10))


def life_terms(rows: pd.DataFrame, baseline: float) -> pd.DataFrame:
    """What the metrics of units sum, for rows that also have the uncapped life."""
    error = rows.prediction - rows.actual
    terms = {
        "squared": error**2,
        "signed": error,
        "baseline_squared": (baseline - rows.actual) ** 2,
        "covered": rows.actual.between(rows.lower, rows.upper),
        "width": rows.upper - rows.lower,
        "squared_uncapped": (rows.prediction - rows.uncapped) ** 2,
        "nasa": nasa_penalty(error),
    }
    return pd.DataFrame(terms, dtype=float)


def last_cycle_metrics(units: pd.DataFrame, seed: int) -> dict[str, Any]:
    """From one row of `life_terms` per unit."""
    return {
        "rmse": np.sqrt(units.squared.mean()),
        "bias": units.signed.mean(),
        "rmse_uncapped": np.sqrt(units.squared_uncapped.mean()),
        "baseline_rmse": np.sqrt(units.baseline_squared.mean()),
        "nasa_score": units.nasa.sum(),
        "coverage": units.covered.mean(),
        "width": units.width.mean(),
    } | _uncertainty(units.assign(weight=1), 1, seed)


def unit_metrics(sums: pd.DataFrame, target: Target, seed: int) -> dict[str, Any]:
    """From one row of summed `error_terms` per unit."""
    total, metric = sums.sum(), OBJECTIVES[target.loss].metric
    baseline = {f"baseline_{metric}": baseline_metrics(total, target)[metric]}
    return model_metrics(total, target) | baseline | _uncertainty(sums, target.scale, seed)


def gain_by_unit(sums: pd.DataFrame, target: Target) -> dict[str, float]:
    """The share of the baseline's metric that the model saves, and what share would be clear."""
    objective = OBJECTIVES[target.loss]
    if not (len(sums) and (theirs := sums.baseline_loss.sum())):
        return {"gain": 0, "margin": objective.margin(np.inf)}
    noise = (sums.baseline_loss - sums.loss).std(ddof=0) * len(sums) ** 0.5 / theirs
    left = objective.score(sums.loss.sum() / theirs, 1)
    return {"gain": 1 - left, "margin": objective.margin(noise)}


def _uncertainty(units: pd.DataFrame, scale: float, seed: int) -> dict[str, Any]:
    """95% intervals from a bootstrap over the units, whose rows err together."""
    terms, random = units[["weight", "squared", "covered"]].to_numpy(), np.random.default_rng(seed)
    # Many units are pooled at random, which changes the sums' spread by nothing.
    pools = np.array_split(random.permutation(terms), min(len(terms), _MOST_POOLS))
    sums = np.array([own.sum(axis=0) for own in pools])
    weight, squared, covered = random.choice(sums, (BOOTSTRAP_DRAWS, len(sums))).sum(axis=1).T
    return {
        "rmse_interval": scale * np.sqrt(np.quantile(squared / weight, [0.025, 0.975])),
        "coverage_interval": np.quantile(covered / weight, [0.025, 0.975]),
        "units": len(units),
    }
