"""Stopping at a column, or a sum of columns, that all but equals the target."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from emberfit.errors import DataError
from emberfit.execution.executor import Executor
from emberfit.features.dataset import Batch, Dataset
from emberfit.features.moments import Pairs
from emberfit.features.ranking import Correlation
from emberfit.features.scale import Scale
from emberfit.features.transform import Features
from emberfit.spec.features import matches
from emberfit.spec.regression import RegressionSpec

LEAK = 0.9995
"""A column this correlated with the target is, to within 3% of its spread, the target."""
MIN_ROWS = 20
"""Fewer rows than this can line up by chance."""

_SAMPLE, _MOST_TERMS = 2000, 200
_ROUNDING = 1e-3
"""By this share of its spread a plain sum may miss, since its terms were rounded. A weighted sum
must be far closer, or it is only a good model."""
_ADVICE = (
    "List {0} in features.drop (fit: --drop) or, if known at prediction time, in features.keep "
    "(fit: --keep)."
)


def refuse_leaks(spec: RegressionSpec, features: Features, ranking: list[Correlation]) -> None:
    ranked = {entry["feature"]: entry for entry in ranking if entry["rows"] >= MIN_ROWS}
    for column, measure, strength in _associations(features, ranked):
        if abs(strength or 0) >= LEAK and not matches(column, spec.features.keep):
            raise DataError(
                f"{spec.data.train}: column {column!r} all but equals the target {spec.target!r} "
                f"({measure} {strength:.5f}), which usually means that it leaks the answer. "
                + _ADVICE.format("it")
            )


def _associations(
    features: Features, ranked: dict[str, Correlation]
) -> Iterator[tuple[str, str, float | None]]:
    for column in filter(ranked.__contains__, features.encoder.numeric):
        yield column, "Pearson", ranked[column]["pearson"]
        yield column, "Spearman", ranked[column]["spearman"]
    scale = features.step(Scale)
    share = dict(zip(scale.names, scale.fill, strict=True)) if scale else {}
    for column, values in features.encoder.categories.items():
        # An indicator's r², times the share of other rows, is its category's between variance.
        names = filter(ranked.__contains__, (f"{column}={value}" for value in values))
        explained = sum((ranked[name]["pearson"] or 0) ** 2 * (1 - share[name]) for name in names)
        yield column, "correlation ratio", explained**0.5


def refuse_formula(executor: Executor, spec: RegressionSpec, data: Dataset) -> None:
    """Stop where the target is a sum of columns, as a total is of its parts."""
    encoder, segments = data.features.encoder, data.plan.training()
    names = encoder.numeric
    if len(names) < 2:
        return
    numeric = encoder.model_copy(update={"categories": {}, "dates": {}, "aged": False})
    plain = replace(data, features=Features(encoder=numeric, names=names))
    rows = plain.sample(executor, segments, _SAMPLE, Batch.with_label)
    scales = np.array([encoder.scales.get(name, 1) for name in names])
    terms = [names[at] for at in _terms_of_formula(rows[:, :-1], rows[:, -1], scales)]
    if not all(matches(name, spec.features.keep) for name in terms):
        raise DataError(
            f"{spec.data.train}: the target {spec.target!r} is a sum of the columns "
            f"{', '.join(map(repr, terms[:10]))}, which usually means that they leak the answer. "
            + _ADVICE.format("them")
        )


def _terms_of_formula(values: np.ndarray, label: np.ndarray, scales: np.ndarray) -> list[int]:
    """The columns whose weighted sum is the label in nearly every row that has them."""
    columns = np.flatnonzero(np.isnan(values).mean(axis=0) < 0.2)
    strength = np.nan_to_num(np.abs(Pairs.of(values[:, columns], label).correlation()))
    columns = np.sort(columns[np.argsort(-strength)][: min(_MOST_TERMS, len(label) // 4)])
    columns = columns[np.nanstd(values[:, columns], axis=0) > 0]
    complete = ~np.isnan(values[:, columns]).any(axis=1)
    x, y = values[complete][:, columns], label[complete]
    for _ in range(3):  # a few mistyped rows must not hide it
        if len(y) < MIN_ROWS + 2 * len(columns) or not (len(columns) and y.std()):
            return []
        spread = np.where(x.std(axis=0), x.std(axis=0), 1)
        scaled, centred = (x - x.mean(axis=0)) / spread, (y - y.mean()) / y.std()
        weights = np.linalg.lstsq(scaled.T @ scaled, centred @ scaled)[0]
        misses = np.abs(centred - scaled @ weights)
        fitting = misses <= np.quantile(misses, 0.97)
        x, y = x[fitting], y[fitting]
    used = np.abs(weights) > 10 * _ROUNDING
    log_factors = np.log(np.abs(weights / spread)[used]) - np.log(scales[columns][used])
    is_plain = used.any() and np.ptp(log_factors) < 0.02
    is_exact = misses.std() < (_ROUNDING if is_plain else _ROUNDING / 100)
    return columns[used].tolist() if is_exact else []
