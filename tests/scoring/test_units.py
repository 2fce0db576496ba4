"""A model reads a column in the unit that it was trained on, and in no other."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tests.scoring.ways import pyfunc, scored_by_dag, train

import emberfit
from emberfit.errors import DataError

CELLS = ["74", "74 bhp", "74BHP", "bhp", "55 kW", "55 ps", "55%"]


@pytest.fixture(scope="module")
def cars(trained):
    power, noise = np.random.default_rng(0).integers([60, 0], [90, 9], (300, 2)).T
    path = trained.home.with_name("cars.csv")
    pd.DataFrame({"power": [f"{own} bhp" for own in power], "y": power + noise}).to_csv(
        path, index=False
    )
    train(trained, "cars", {"train": path, "target": "y"})
    train(trained, "cars_as_text", {"train": path, "target": "y", "types": {"power": "text"}})
    return emberfit.load("cars", home=trained.home)


def test_every_way_reads_only_the_trained_unit(cars, workspace, tmp_path):
    rows = pd.DataFrame({"power": CELLS})
    rows.assign(n=1).to_csv(path := tmp_path / "new.csv", index=False)
    by_dag = scored_by_dag(workspace, "cars", path)

    assert by_dag.power.tolist() == CELLS
    for found in (by_dag, cars.predict(rows), pyfunc(workspace, "cars").predict(rows)):
        assert_allclose(found.prediction[:3], cars.predict(rows[:1].astype(int)).prediction[0])
        assert found.prediction.isna().tolist() == [False] * 4 + [True] * 3
        assert found.problem[4] == "power: '55 kW' is not a number in bhp"


def test_a_column_in_another_unit_stops_the_run(cars):
    with pytest.raises(DataError, match="not a number in bhp"):
        cars.predict(pd.DataFrame({"power": ["55 kW", "60 kW"]}))


def test_a_model_that_took_it_for_a_category_still_does(cars, workspace):
    model = emberfit.load("cars_as_text", home=workspace.home)
    found = model.predict(pd.DataFrame({"power": ["74 bhp", "55 kW"]}))
    assert found.problem.isna().all()
    assert found.warning.isna().tolist() == [True, False]
