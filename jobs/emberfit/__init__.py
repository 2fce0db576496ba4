"""Regression and kernel estimation as scheduled, validated Spark pipelines."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from emberfit.api.curves import density, smooth
    from emberfit.api.models import fit, load, monitor, score

__all__ = ["density", "fit", "load", "monitor", "score", "smooth"]


def __getattr__(name: str) -> Any:
    """On first use, so that DAG files, Spark's tasks and served models import none of it."""
    if name not in __all__:
        raise AttributeError(f"module 'emberfit' has no attribute {name!r}")
    module = "curves" if name in ("density", "smooth") else "models"
    return getattr(import_module(f"emberfit.api.{module}"), name)
