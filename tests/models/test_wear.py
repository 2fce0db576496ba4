import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal
from tests.regression import frame_of

from emberfit.models.wear import wear_curve
from emberfit.models.wear_fit import fit_curve, fit_wear, wearing

SENSORS = ["x0", "x1", "x2"]


def life(random, amplitude):
    age = np.arange(int(random.lognormal(4.6, 0.2)), dtype=float)
    wear = np.outer(wear_curve(age / age[-1], 3.0, 1.5), amplitude)
    return age, wear + random.normal(random.normal(0, 0.2, 3), 0.3, wear.shape)


def curves_of(lives):
    return [fit_curve(age, readings, age[-1]) for age, readings in lives]


@pytest.fixture(scope="module")
def fleet():
    random = np.random.default_rng(0)
    lives = [life(random, [[5, 1, 0], [-1, 6, 0]][unit % 2]) for unit in range(90)]
    return fit_wear(SENSORS, curves_of(lives[:70]), 60, 0, None, 3, 256), lives[70:]


def test_fault_modes_and_wearing_sensors_are_found(fleet):
    model, _ = fleet
    assert (len(model.modes), model.sensors) == (2, ["x0", "x1"])


def test_the_closed_form_equals_the_full_gaussian_likelihood(fleet):
    mode, age = fleet[0].modes[0], np.arange(70.0) / 4
    readings = np.random.default_rng(1).normal(size=(70, 2))
    direct, some = mode.log_weight.copy(), range(0, 256, 8)
    for at in some:
        design = np.column_stack(
            [np.ones(70), wear_curve(age / mode.life[at], mode.a[at], mode.b[at])]
        )
        for k, values in enumerate((readings @ mode.rotation).T):
            covariance = design @ np.linalg.inv(mode.precision[k]) @ design.T + np.eye(70)
            direct[at] += multivariate_normal.logpdf(
                values, design @ mode.mean[k, :, at], covariance
            )
    found = np.vstack(list(mode.log_posterior(age, readings)))[-1]
    np.testing.assert_allclose(softmax(found[some]), softmax(direct[some]), atol=1e-9)


def test_new_units_are_predicted_well_and_from_their_past_alone(fleet):
    model, lives = fleet
    errors = []
    for age, readings in lives:
        predicted = model.predict(frame_of(readings))
        np.testing.assert_allclose(model.predict(frame_of(readings[:50])), predicted[:50])
        errors.append(predicted[-20] - (age[-1] - age[-20]))
    lengths = [len(age) for age, _ in lives]
    assert np.sqrt(np.mean(np.square(errors))) < np.std(lengths) / 3


def test_a_unit_older_than_any_seen_has_no_life_left(fleet):
    predicted = fleet[0].predict(frame_of(np.zeros((2, 3)), age=np.array([0.0, 5000])))
    assert predicted[-1] == 0


def test_noise_follows_no_curve():
    random = np.random.default_rng(2)
    assert not wearing(curves_of([life(random, [0, 0, 0]) for _ in range(20)])).any()
