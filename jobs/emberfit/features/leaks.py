"""Stopping at a column that all but equals the target."""

from collections.abc import Iterator
from typing import Any

from emberfit.errors import DataError
from emberfit.features.scale import Scale
from emberfit.features.transform import Features
from emberfit.spec.features import matches
from emberfit.spec.regression import RegressionSpec

LEAK = 0.9995
"""A column this correlated with the target is, to within 3% of its spread, the target."""
MIN_ROWS = 20
"""Fewer rows than this can line up by chance."""


def refuse_leaks(spec: RegressionSpec, features: Features, ranking: list[dict[str, Any]]) -> None:
    ranked = {entry["feature"]: entry for entry in ranking if entry["rows"] >= MIN_ROWS}
    for column, measure, strength in _associations(features, ranked):
        if abs(strength) >= LEAK and not matches(column, spec.features.keep):
            raise DataError(
                f"{spec.data.train}: column {column!r} all but equals the target {spec.target!r} "
                f"({measure} {strength:.5f}), which usually means that it leaks the answer. "
                "List it in features.drop (fit: --drop) or, if it is known at prediction time, "
                "in features.keep (fit: --keep)."
            )


def _associations(
    features: Features, ranked: dict[str, dict[str, Any]]
) -> Iterator[tuple[str, str, float]]:
    for column in filter(ranked.__contains__, features.encoder.numeric):
        yield column, "Pearson", ranked[column]["pearson"]
        yield column, "Spearman", ranked[column]["spearman"]
    scale = features.step(Scale)
    share = dict(zip(scale.names, scale.fill, strict=True)) if scale else {}
    for column, values in features.encoder.categories.items():
        # An indicator's r², times the share of other rows, is its category's between variance.
        names = filter(ranked.__contains__, (f"{column}={value}" for value in values))
        explained = sum(ranked[name]["pearson"] ** 2 * (1 - share[name]) for name in names)
        yield column, "correlation ratio", explained**0.5
