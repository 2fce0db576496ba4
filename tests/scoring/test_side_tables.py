"""Attributes and logs reach a model in the same way, however it is asked."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tests.scoring.ways import pyfunc, scored_by_dag, train

import emberfit
from emberfit.errors import SpecError
from emberfit.workspace import Workspace


@pytest.fixture(scope="module")
def shops(trained):
    """Sales are a shop's size, less 5 for each outage of the day before."""
    random, folder = np.random.default_rng(0), trained.home.with_name("shops")
    folder.mkdir()
    days = pd.date_range("2026-01-01", periods=30)
    rows = pd.DataFrame({"shop": np.repeat(range(20), 30), "day": np.tile(days, 20)})
    is_out, sizes = (random.random(600) < 0.3) & (rows.day > days[0]), random.uniform(50, 90, 20)
    rows["plan"] = 4006381333930 + rows.shop
    tables = {
        "rows": rows.assign(sales=sizes[rows.shop] - 5 * is_out + random.normal(0, 0.1, 600)),
        "plans": pd.DataFrame({"plan": rows.plan.unique(), "size": sizes, "note": "x"}),
        "outages": rows[is_out][["shop"]].assign(day=rows.day - pd.Timedelta(hours=3)),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    data = {"train": "rows", "join": "plans", "logs": "outages"}
    data = {key: folder / f"{name}.csv" for key, name in data.items()}
    data |= {"target": "sales", "unit": "shop", "time": "day"}
    train(trained, "shops", data, features={"use": ["size", "outages: *"]})
    return folder


@pytest.mark.usefixtures("either_way")
def test_every_way_adds_the_same_columns_and_writes_none(workspace, shops, tmp_path):
    rows = pd.read_csv(shops / "rows.csv").assign(size=1)
    rows.loc[599, "plan"] = 5
    rows.to_csv(path := tmp_path / "new.csv", index=False)
    by_dag = scored_by_dag(Workspace.locate(workspace.home), "shops", path)

    assert list(by_dag) == [*rows, "prediction", "lower", "upper", "problem", "warning"]
    assert set(by_dag["size"].astype(int)) == {1}
    assert_allclose(by_dag.prediction[:599], rows.sales[:599], atol=1.5)
    model = emberfit.load("shops", home=workspace.home)
    for found in (by_dag, model.predict(rows), pyfunc(workspace, "shops").predict(rows)):
        assert_allclose(found.prediction, by_dag.prediction, rtol=1e-12)
        assert found.warning.dropna().to_dict() == {599: "plan: '5' has no attributes in plans"}
    effects = model.predict(rows[:3], explain=True).filter(like="effect_")
    assert_allclose(effects.sum(axis=1), by_dag.prediction[:3])


def test_a_job_can_name_another_table_in_place_of_one(workspace, shops, tmp_path):
    (quiet := tmp_path / "quiet.csv").write_text("shop,day\n")
    data = {"train": str(shops / "rows.csv"), "logs": str(quiet)}
    found = scored_by_dag(workspace, "shops", None, data=data)
    assert_allclose(found.prediction, pd.read_csv(shops / "plans.csv")["size"][found.shop], atol=2)

    with pytest.raises(SpecError, match="trained with 1 such table"):
        scored_by_dag(workspace, "shops", None, data=data | {"logs": [str(quiet)] * 2})
