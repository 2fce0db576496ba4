from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler
from tests.regression import frame_of

from emberfit.features.encode import Encoder
from emberfit.features.moments import ColumnMoments, Moments
from emberfit.features.pca import Pca
from emberfit.features.products import Products
from emberfit.features.regimes import Clusters, Regimes
from emberfit.features.scale import Scale
from emberfit.features.selector import fit_selector
from emberfit.features.states import States, moments_by_regime
from emberfit.features.transform import Features
from emberfit.spec.load import parse_spec

VALUES = np.random.default_rng(0).normal(size=(200, 4)) @ np.triu(np.ones((4, 4))) + 10


def encoder(**columns):
    return Encoder(
        **{"numeric": [], "categories": {}, "dates": {}} | columns, time=None, aged=False
    )


@pytest.mark.parametrize(
    ("method", "peer"), [("standard", StandardScaler), ("minmax", MinMaxScaler)]
)
def test_scaling_matches_scikit_learn(method, peer):
    frame = frame_of(VALUES)
    scaled = Scale.fit(frame.names, ColumnMoments.of(VALUES), method).apply(frame)
    np.testing.assert_allclose(scaled.values, peer().fit_transform(VALUES), atol=1e-12)


def test_constants_go_and_gaps_are_filled_and_flagged():
    frame = frame_of(np.array([[1, 7], [np.nan, 7], [3, 7]]))
    scaled = Scale.fit(frame.names, ColumnMoments.of(frame.values), "none").apply(frame)
    assert scaled.names == ["x0", "x0: missing"]
    assert scaled.values.tolist() == [[1, 0], [2, 1], [3, 0]]


@pytest.mark.parametrize("keep", [2, 0.9])
def test_pca_matches_scikit_learn(keep):
    found = Pca.fit(Moments.of(VALUES), keep).apply(frame_of(VALUES)).values
    np.testing.assert_allclose(found, PCA(keep).fit_transform(VALUES), atol=1e-9)


def test_products_match_scikit_learn():
    expected = PolynomialFeatures(include_bias=False).fit_transform(VALUES)
    np.testing.assert_allclose(Products().apply(frame_of(VALUES)).values, expected)


def test_an_unseen_or_missing_category_sets_no_indicator():
    table = pa.table({"kind": ["b", "new", None, "a"]})
    frame = encoder(categories={"kind": ["a", "b"]}).apply(table)
    assert frame.values.tolist() == [[0, 1], [0, 0], [0, 0], [1, 0]]


def test_a_date_gives_a_trend_and_a_season_that_repeats():
    table = pa.table({"day": [date(2024, 1, 1), date(2024, 1, 8), date(2024, 1, 9)]})
    monday, next_monday, tuesday = encoder(dates={"day": ["week"]}).apply(table).values
    assert next_monday[0] - monday[0] == 7
    np.testing.assert_allclose(monday[1:], next_monday[1:], atol=1e-9)
    assert not np.allclose(monday[1:], tuesday[1:])


@pytest.mark.parametrize("count", [1, 2, 6])
def test_regimes_are_found_and_normalised_away(count):
    random = np.random.default_rng(1)
    regime = random.integers(count, size=3000)
    settings = np.column_stack([regime % 3, regime // 3]) + random.normal(0, 0.001, (3000, 2))
    wear = random.normal(size=3000)
    sensors = np.column_stack([50 * regime + (1 + regime) * wear, 7.1 * regime])
    clusters = Clusters.find(["x0", "x1"], settings, sensors, seed=0)
    assert len(clusters.centres) == count
    found = clusters.assign(settings)
    spreads = {at: ColumnMoments.of(sensors[found == at]) for at in range(count)}
    step = Regimes.fit(clusters, ["x2", "x3"], spreads)
    normal = step.apply(frame_of(np.hstack([settings, sensors]))).values
    assert np.corrcoef(normal[:, 2], wear)[0, 1] > 0.99
    assert not normal[:, 3].any()


@pytest.mark.parametrize(
    ("selection", "names"),
    [
        ({"top": 2}, ["x0", "x1"]),
        ({"top": 2, "max_correlation": 0.95}, ["x0", "x2"]),
        ({"select": ["X3", "x0"]}, ["x3", "x0"]),
    ],
)
def test_selection(selection, names):
    spec = parse_spec({"name": "t", "data": {"train": "t.csv", "target": "y"}, "rank": selection})
    a, b, noise, other = np.random.default_rng(2).normal(size=(4, 2000))
    values = np.column_stack([a, a + 0.2 * noise, b, other, 2 * a - b])
    features = Features(encoder=encoder(), names=["x0", "x1", "x2", "x3"])
    selector = fit_selector(features, Moments.of(values), spec)
    assert selector.names == names
    direct = Moments.of(np.column_stack([selector.apply(values[:, :4]), values[:, 4]]))
    np.testing.assert_allclose(selector.project(Moments.of(values)).scatter, direct.scatter)


def test_the_state_is_read_from_whichever_sensor_each_regime_makes_clear():
    random = np.random.default_rng(3)
    wear, regime = np.tile(np.linspace(0, 3, 200), 20), random.integers(2, size=4000)
    noise = np.array([[0.1, 2], [2, 0.1]])[regime] * random.normal(size=(4000, 2))
    frame = replace(frame_of(wear[:, None] + noise, [200] * 20), regime=regime)
    states = States.fit(frame.names, moments_by_regime(frame, slice(None), frame.names))
    assert states.names == ["state 1"]
    assert abs(np.corrcoef(states.apply(frame).values[:, 2], wear)[0, 1]) > 0.98
    assert np.corrcoef(frame.values.mean(axis=1), wear)[0, 1] < 0.7
