"""What is learned from labels before a model is: the health index and the choice of features.

Both are linear maps fitted from a fold's moments, so every fold gets its own at no extra pass.
"""

from typing import Annotated, Self

import numpy as np
from pydantic import AliasChoices, Field

from emberfit.errors import SpecError, did_you_mean
from emberfit.features.frame import Frame
from emberfit.features.history import Trends
from emberfit.features.moments import Moments, ratio
from emberfit.features.periods import PERIOD
from emberfit.features.stored import Array, Indices, Stored
from emberfit.features.transform import Features
from emberfit.spec.features import Selection, matches
from emberfit.spec.regression import RegressionSpec

_HEALTH_PENALTY = 0.01


class FeatureSelector(Stored):
    names: list[str]
    indexes: Array
    """Weighted sums × features, as for the health index. `columns` counts them last."""
    columns: Indices
    categories: list[str] = []
    """Codes that `with_codes` appends."""

    def apply(self, values: np.ndarray) -> np.ndarray:
        if len(self.indexes):
            values = np.hstack([values, values @ self.indexes.T])
        everything = np.array_equal(self.columns, np.arange(values.shape[1]))
        return values if everything else values[:, self.columns]

    def with_index(self, name: str, weights: np.ndarray) -> Self:
        """With one more weighted sum of the features."""
        indexes = np.vstack([*self.indexes, weights])
        columns = np.append(self.columns, len(weights) + len(self.indexes))
        own = {"names": [*self.names, name], "indexes": indexes, "columns": columns}
        return self.model_copy(update=own)

    def coded(self, features: Features) -> Self:
        """With codes in place of each category column's indicators, where all are selected."""
        encoder, selected, categories, replaced = features.encoder, set(self.names), [], set()
        for column, values in encoder.categories.items():
            indicators = {f"{column}={value}" for value in values}.intersection(features.names)
            if indicators and indicators <= selected:
                categories += encoder.code_names(column)
                replaced |= indicators
        kept = [at for at, name in enumerate(self.names) if name not in replaced]
        own = {"names": [self.names[at] for at in kept], "columns": self.columns[kept]}
        return self.model_copy(update=own | {"categories": categories})

    def with_codes(self, frame: Frame) -> np.ndarray:
        values, codes = self.apply(frame.values), [frame.codes[name] for name in self.categories]
        return np.vstack([values.T, *codes]).T if codes else values

    def project(self, moments: Moments) -> Moments:
        """The moments of `apply`'s output and the label."""
        return _with_indexes(moments, self.indexes).select(np.append(self.columns, -1))


StoredSelector = Annotated[
    FeatureSelector, Field(validation_alias=AliasChoices("selector", "view"))
]
"""Format 1 called it a view."""


def fit_selector(features: Features, moments: Moments, spec: RegressionSpec) -> FeatureSelector:
    selection, health = spec.rank, spec.fleet and spec.fleet.health_index
    index_names, indexes = _health_indexes(features, moments) if health else ([], np.empty(0))
    names = [*features.names, *index_names]
    if selection.select:
        columns = _listed(names, selection.select)
    elif selection.top or selection.max_correlation:
        columns = _strongest(_with_indexes(moments, indexes).correlation(), selection)
    else:
        columns = list(range(len(names)))
    if PERIOD in names and names.index(PERIOD) not in columns:
        columns.append(names.index(PERIOD))
    chosen = [names[at] for at in columns]
    return FeatureSelector(names=chosen, indexes=indexes, columns=np.array(columns))


def _with_indexes(moments: Moments, indexes: np.ndarray) -> Moments:
    if not len(indexes):
        return moments
    size = indexes.shape[1]
    mapping = np.insert(np.eye(size + 1), size, np.pad(indexes, ((0, 0), (0, 1))), axis=0)
    return Moments(moments.count, mapping @ moments.mean, mapping @ moments.scatter @ mapping.T)


def _health_indexes(features: Features, moments: Moments) -> tuple[list[str], np.ndarray]:
    """The ridge fit of the label on the sensors, and each of that sum's trend statistics."""
    trends, at = features.step(Trends), {name: at for at, name in enumerate(features.names)}
    if not trends or trends.sensors[0] not in at:
        return [], np.empty(0)
    sensors = moments.select(np.array([*(at[name] for name in trends.sensors), -1]))
    correlation = sensors.correlation()
    penalised = correlation[:-1, :-1] + _HEALTH_PENALTY * np.eye(len(trends.sensors))
    weights = ratio(np.linalg.solve(penalised, correlation[:-1, -1]), sensors.deviation[:-1])
    suffixes = ["", *(f": {statistic}" for statistic in trends.statistics())]
    indexes = np.zeros((len(suffixes), len(at)))
    for index, suffix in zip(indexes, suffixes, strict=True):
        index[[at[name + suffix] for name in trends.sensors]] = weights
    return [f"health index{suffix}" for suffix in suffixes], indexes


def _listed(names: list[str], patterns: list[str]) -> list[int]:
    columns: list[int] = []
    for pattern in patterns:
        # A category or date column stands for the features made from it.
        is_feature = any(matches(name, [pattern]) for name in names)
        wanted = [pattern] if is_feature else [f"{pattern}=*", f"{pattern}: *"]
        found = [at for at, name in enumerate(names) if matches(name, wanted)]
        if not found:
            hint = did_you_mean(pattern, names)
            raise SpecError(f"rank.select: there is no feature {pattern!r}. {hint}")
        columns += found
    return list(dict.fromkeys(columns))


def _strongest(correlation: np.ndarray, selection: Selection) -> list[int]:
    strength, limit = np.abs(correlation), selection.max_correlation or np.inf
    chosen: list[int] = []
    for at in np.argsort(-strength[:-1, -1], kind="stable"):
        if strength[at, chosen].max(initial=0) <= limit:
            chosen.append(int(at))
        if len(chosen) == selection.top:
            break
    return chosen
