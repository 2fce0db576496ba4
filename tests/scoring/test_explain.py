"""Effects add up to the prediction, and are the true terms where those are known."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from tests.scoring.test_one_path import FAMILIES, sales
from tests.scoring.ways import scored_by_dag, train

import emberfit
from emberfit.dataset.partitions import numbers
from emberfit.scoring import explain
from emberfit.scoring.distributions import Distribution
from emberfit.scoring.model import Model
from emberfit.scoring.names import effect_names, output_names
from emberfit.scoring.signature import Signature


def explained(function, rows):
    """The effects on a model that is this function, and the size of each batch that it got."""
    batches = []

    def estimates(table, wanted=None):
        batches.append(len(table))
        return [function(table)]

    pipeline = SimpleNamespace(history=0, estimates=estimates)
    pipeline.features = SimpleNamespace(encoder=SimpleNamespace(categories={}))
    signature = Signature(
        reading={},
        types={own.name: "text" if own.type == pa.string() else "number" for own in rows.schema},
        distributions={name: Distribution.of(rows[name]) for name in rows.column_names},
    )
    explainer = Model(pipeline, signature, threads=2).explaining().explainer
    batches.clear()
    effects = explainer.effects(rows, function(rows), np.ones(len(rows), bool))
    return pd.DataFrame(effects.T, columns=explainer.schema.names), batches


def normal_columns(count):
    random = np.random.default_rng(0)
    return {f"x{at}": random.normal(size=1000) for at in range(count)}


def effects_of(found):
    return found.filter(regex="^effect_")


def assert_adds_up(found):
    assert_allclose(effects_of(found).sum(axis=1, skipna=False), found.prediction, atol=1e-9)
    assert found.effect_base.nunique() == 1


@pytest.mark.parametrize("columns", [3, 79, 150])
def test_an_additive_function_gives_its_centred_terms_within_the_budget(columns):
    def terms(table):
        square, wave = numbers(table["x0"]) ** 2, np.sin(2 * numbers(table["x1"]))
        return np.array([square, wave, 3 * (table["town"].to_numpy() == "Aix")])

    towns = np.random.default_rng(1).choice(["Aix", "Nice"], 1000, p=[0.2, 0.8])
    rows = pa.table(normal_columns(columns) | {"town": towns})

    found, batches = explained(lambda table: terms(table).sum(axis=0), rows)

    centred = terms(rows).T - terms(rows).mean(axis=1)
    assert_allclose(found[["effect_x0", "effect_x1", "effect_town"]], centred, atol=0.03)
    assert_allclose(found.effect_x2, 0, atol=1e-12)
    assert_allclose(found.sum(axis=1), terms(rows).sum(axis=0), atol=1e-12)
    assert sum(batches) <= explain.PREDICTIONS_PER_ROW * len(rows)
    assert max(batches) <= explain.BATCH_ROWS


def test_an_interaction_is_shared_evenly():
    rows = pa.table(normal_columns(80))
    found, _ = explained(lambda table: numbers(table["x0"]) * numbers(table["x1"]), rows)
    assert_allclose(found.effect_x0, found.effect_x1, atol=0.3)


def test_every_type_of_column_in_any_company(workspace, tmp_path, either_way):
    name, rows = f"explained_{either_way}", sales(600, 0).drop(columns="n")
    rows.to_csv(path := tmp_path / "sales.csv", index=False)
    train(workspace, name, {"train": path, "target": "y"}, train={"families": FAMILIES})
    rows.loc[3, "area"] = "large"
    rows.to_csv(path, index=False)

    found = scored_by_dag(workspace, name, path, explain=True)

    assert_adds_up(found)
    assert found.columns.get_loc("effect_base") == found.columns.get_loc("warning") + 1
    assert effects_of(found).loc[3].isna().all()
    assert (effects_of(found).drop(columns="effect_base").std() > 1).all()
    assert "effect_day" in found
    assert found.effect_base[0] == pytest.approx(rows.y.mean(), rel=0.02)
    few = emberfit.load(name, home=workspace.home).predict(rows[:4:-100], explain=True)
    assert_allclose(effects_of(few), effects_of(found)[:4:-100], atol=1e-9)


def test_a_fleet(cli, workspace, pumps, tmp_path, either_way, monkeypatch):
    pumps.sample(frac=1, random_state=0).to_csv(path := tmp_path / "pumps.csv", index=False)
    cli("score", "pumps", path, "--out", tmp_path / "out.csv", "--explain")
    found = pd.read_csv(tmp_path / "out.csv").sort_values(["pump", "day"])

    assert_adds_up(found)
    assert (found.effect_pump == 0).all()
    assert found.effect_noise.corr(found.noise) < -0.5
    monkeypatch.setattr(explain, "BATCH_ROWS", 10)  # less than a life
    one = emberfit.load("pumps", home=workspace.home).predict(pumps[30:60], explain=True)
    assert_allclose(effects_of(one), effects_of(found[found.pump == "P1"]), atol=1e-9)


def test_names_make_way_for_each_other(workspace, tmp_path):
    rows = pd.DataFrame(normal_columns(4)).set_axis(["base", "x", "effect_x", "y"], axis=1)
    rows["y"] += rows.base + rows.x + rows.effect_x
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    train(workspace, "clashing", {"train": path, "target": "y"})
    model = emberfit.load("clashing", home=workspace.home)

    for found in (model.predict(rows, explain=True), model.predict(path, explain=True)):
        assert_adds_up(found)
        assert list(found)[:3] == ["base", "x", "input_effect_x"]
        assert set(effects_of(found)) == set(effect_names(["base", "x", "effect_x"]))
    assert effect_names(["Base"]) == ["effect_base", "effect_input_Base"]
    assert output_names(["lower", "input_lower"], ["lower"]) == ["input_input_lower", "input_lower"]
