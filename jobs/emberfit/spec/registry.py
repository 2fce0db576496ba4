"""The `registry` section: what a model must achieve to become the champion."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PositiveInt

from emberfit.spec.base import Section

Error = Literal[
    "rmse",
    "mse",
    "mae",
    "poisson_deviance",
    "gamma_deviance",
    "tweedie_deviance",
    "log_loss",
    "last_cycle.rmse",
    "last_cycle.rmse_uncapped",
    "last_cycle.nasa_score",
    "last_cycle.width",
]
Merit = Literal["r2", "auc", "average_precision", "last_cycle.coverage"]


def _without_password(uri: str) -> str:
    if urlsplit(uri).password:
        raise ValueError(
            "a spec is copied into every run, so it may hold no password. "
            "Put the URI in MLFLOW_TRACKING_URI instead."
        )
    return uri


class RegistryAddress(Section):
    uri: Annotated[str, AfterValidator(_without_password)] | None = None
    """An MLflow server or database. By default MLFLOW_TRACKING_URI, or SQLite under the home."""


class Registry(RegistryAddress):
    enabled: bool = True
    at_most: dict[Error, float] = Field(default_factory=dict)
    at_least: dict[Merit, float] = Field(default_factory=dict)
    min_rows: PositiveInt = 30
    """The fewest test rows on which two models are compared."""
    min_gain: float = Field(0, ge=0, lt=1)
    """The share by which other settings must lower the error, where the data is no newer."""
