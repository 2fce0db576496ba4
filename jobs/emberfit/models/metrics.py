"""Error metrics, from sums that tasks can add up."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

BOOTSTRAP_DRAWS = 1000


def error_terms(rows: pd.DataFrame, baseline: float, scale: float = 1) -> pd.DataFrame:
    """For each row of actual, prediction, lower and upper, the terms that the metrics sum.

    Errors are in units of `scale`, so that their squares fit in a double.
    """
    error, gap = (rows.prediction - rows.actual) / scale, (rows.actual - baseline) / scale
    terms = {
        "rows": 1,
        "squared": error**2,
        "absolute": error.abs(),
        "gap": gap,
        "gap_squared": gap**2,
        "gap_absolute": gap.abs(),
        "covered": rows.actual.between(rows.lower, rows.upper),
        "width": rows.upper - rows.lower,
    }
    return pd.DataFrame(terms, dtype=float)


def model_metrics(sums: Any, scale: float) -> dict[str, Any]:
    """From one row of summed terms, or from a table of them."""
    intervals = {"coverage": sums["covered"] / sums["rows"], "width": sums["width"] / sums["rows"]}
    return _errors(sums, sums["squared"], sums["absolute"], scale) | intervals


def baseline_metrics(sums: Any, scale: float) -> dict[str, Any]:
    return _errors(sums, sums["gap_squared"], sums["gap_absolute"], scale)


def _errors(sums: Any, squared: Any, absolute: Any, scale: float) -> dict[str, Any]:
    rows = sums["rows"]
    spread = sums["gap_squared"] - sums["gap"] ** 2 / rows
    # R² is undefined for a constant label, whose spread is only rounding.
    spread = np.where(spread > 1e-12 * sums["gap_squared"], spread, np.nan)
    rmse = scale * (squared / rows) ** 0.5
    with np.errstate(over="ignore"):
        mse = np.square(rmse)
    return {"r2": 1 - squared / spread, "mse": mse, "rmse": rmse, "mae": scale * absolute / rows}


def nasa_penalty(error: Any) -> Any:
    """exp(−d/13) − 1 for early and exp(d/10) − 1 for late predictions, d = predicted − true."""
    with np.errstate(over="ignore"):
        return np.expm1(np.where(error < 0, -error / 13, error / 10))


def life_terms(rows: pd.DataFrame) -> pd.DataFrame:
    """As `error_terms`, for rows that also have the uncapped life."""
    error = rows.prediction - rows.actual
    return error_terms(rows, 0)[["squared", "covered", "width"]].assign(
        squared_uncapped=(rows.prediction - rows.uncapped) ** 2, nasa=nasa_penalty(error)
    )


def last_cycle_metrics(units: pd.DataFrame, seed: int) -> Mapping[str, Any]:
    """From one row of `life_terms` per unit. The interval is a bootstrap over the units."""
    random, squared = np.random.default_rng(seed), units.squared.to_numpy()
    draws = [random.choice(squared, len(squared)).mean() for _ in range(BOOTSTRAP_DRAWS)]
    return {
        "rmse": np.sqrt(squared.mean()),
        "rmse_uncapped": np.sqrt(units.squared_uncapped.mean()),
        "nasa_score": units.nasa.sum(),
        "coverage": units.covered.mean(),
        "width": units.width.mean(),
        "rmse_interval": np.sqrt(np.quantile(draws, [0.025, 0.975])),
        "units": len(units),
    }
