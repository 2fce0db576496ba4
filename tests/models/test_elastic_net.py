import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

from emberfit.features.moments import Moments
from emberfit.models.families import elastic_net


def awkward_rows(count):
    """A copy, a constant and indicators that add up to 1, among 40 features of any size."""
    random = np.random.default_rng(0)
    plain = random.normal(1, size=(count, 34)) * np.geomspace(1e-3, 1e3, 34)
    indicators = np.eye(4)[np.arange(count) % 4]
    values = np.column_stack([plain, plain[:, 0], np.ones(count), indicators])
    return values, 1e3 * plain[:, 0] + indicators[:, 0] + random.normal(size=count)


@pytest.fixture(params=[0, 10**6], ids=["factors", "eigenvectors"], autouse=True)
def method(request, monkeypatch):
    monkeypatch.setattr(elastic_net, "WIDE", request.param)


@pytest.mark.parametrize("count", [25, 300])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_is_the_shortest_least_squares_solution(count, intercept):
    x, y = awkward_rows(count)
    settings = [{"regParam": p, "fitIntercept": intercept} for p in (0, 1e-12, 1e-6, 0.5)]
    found = elastic_net.solve(Moments.of(np.column_stack([x, y])), settings)
    scaled = (x - intercept * x.mean(axis=0)) / np.where(x.std(axis=0), x.std(axis=0), np.inf)
    for params, ours in zip(settings, found, strict=True):
        prior = np.sqrt(count * params["regParam"] / y.std()) * np.eye(40)
        label = np.append(y - intercept * y.mean(), np.zeros(40))
        peer, *_ = np.linalg.lstsq(np.vstack([scaled, prior]), label)
        np.testing.assert_allclose(ours * x.std(axis=0), peer, atol=1e-4)
        np.testing.assert_allclose(scaled @ (ours * x.std(axis=0)), scaled @ peer, atol=1e-8)
        assert ours[35] == 0


@pytest.mark.parametrize("count", [25, 300])
@pytest.mark.parametrize("l1_share", [0.5, 1])
def test_with_an_l1_penalty_it_fits_as_scikit_learn_does_on_rows(count, l1_share):
    x, y = awkward_rows(count)
    params = {"regParam": 0.05 * y.std(), "elasticNetParam": l1_share}
    (ours,) = elastic_net.solve(Moments.of(np.column_stack([x, y])), [params])
    scaled = x / np.where(x.std(axis=0), x.std(axis=0), np.inf)
    peer = ElasticNet(0.05, l1_ratio=l1_share, tol=1e-12, max_iter=10**5).fit(scaled, y / y.std())
    fitted = (x - x.mean(axis=0)) @ ours + y.mean()
    np.testing.assert_allclose(fitted, y.std() * peer.predict(scaled), atol=1e-6)


def test_constant_features_or_labels_take_no_weight():
    x, y = awkward_rows(25)
    settings = [{}, {"regParam": 0.1, "elasticNetParam": 1}]
    for columns in ([0 * x, y], [x, 0 * y]):
        assert not np.any(elastic_net.solve(Moments.of(np.column_stack(columns)), settings))
