"""Evaluation, `score`, the scoring DAG and MLflow agree, however the same rows are written."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from tests.scoring.ways import pyfunc, scored_by_dag, train

ESTIMATES = ["prediction", "lower", "upper"]
FAMILIES = {"ridge": {"regParam": 0.01}, "lightgbm": {"num_leaves": 4, "rounds": 20}}


def sales(count, seed):
    """A column of each type, written as in training, with gaps. Every column moves `y`."""
    random = np.random.default_rng(seed)
    region, zip_code, product, sold = random.integers([3, 2, 4, 2], size=(count, 4)).T
    area, share = random.uniform(20, 90, count).round(1), random.integers(10, 90, count)
    at = pd.Timestamp("2024-03-13") + pd.to_timedelta(random.integers(18 * 24, size=count), "h")
    rows = pd.DataFrame(
        {
            "n": np.arange(count),
            "region": np.array(["North", "South", "Far East"])[region],
            "zip": np.array(["02134", "10001"])[zip_code],
            "product": (4006381333930 + product).astype(str),
            "sold": np.array(["no", "yes"])[sold],
            "area": area.astype(str),
            "share": [f"{points}%" for points in share],
            "day": at.strftime("%Y-%m-%d"),
            "clock": at.strftime("%H:%M"),
        }
    )
    y = 40 * region + 90 * zip_code + 50 * (product % 3) + 30 * sold + area + share + 2 * at.hour
    gaps = random.random(rows.shape) < [0, *[0.03] * 6, 0, 0]
    return rows.mask(gaps).assign(y=y + random.normal(size=count))


def written(form):
    return lambda cell: pd.Timestamp(cell).strftime(form)


SPELLINGS = {
    "region": [str.lower, str.upper, " {} ".format],
    "zip": [lambda cell: cell.lstrip("0"), lambda cell: f"{float(cell)}"],
    "product": ["{}.0".format],
    "sold": [str.upper, {"yes": "true", "no": "False"}.get, {"yes": "1", "no": "0"}.get],
    "area": ["{}0".format, lambda cell: cell.replace(".", ",")],
    "share": [lambda cell: cell[:-1], lambda cell: str(int(cell[:-1]) / 100)],
    "day": [written("%d/%m/%Y"), written("%b %d, %Y")],
    "clock": [written("%H:%M:%S"), written("%I:%M %p")],
}


def evaluated(run, keys):
    rows = pd.read_parquet(str(run.folder / "evaluate" / "predictions")).query("split == 'test'")
    return rows.sort_values(keys, ignore_index=True)


@pytest.fixture(scope="module")
def table(trained):
    files = {name: trained.home.with_name(f"sales_{name}.csv") for name in ("train", "test")}
    sales(600, 0).to_csv(files["train"], index=False)
    (rows := sales(30, 1)).to_csv(files["test"], index=False)
    sections = {
        "features": {"categorical": "product", "drop": "n"},
        "split": {"folds": 0, "by": "row"},
        "train": {"families": FAMILIES},
    }
    run = train(trained, "sales", files | {"target": "y"}, **sections)
    return SimpleNamespace(rows=rows, expected=evaluated(run, "n"), model=pyfunc(trained, "sales"))


def assert_all_agree(cli, workspace, name, rows, expected, model, folder, form):
    path = folder / "rows"
    if form == "parquet":
        rows.to_parquet(path)
        frame = rows
    else:
        delimiter, gap = form
        rows.to_csv(path, index=False, sep=delimiter, na_rep=gap)
        frame = pd.read_csv(path, sep=delimiter)
    out = cli("score", name, path, "--out", folder / "out.csv")["out"]
    for found in (pd.read_csv(out), scored_by_dag(workspace, name, path), model.predict(frame)):
        assert_allclose(found[ESTIMATES], expected[ESTIMATES], rtol=1e-9, atol=1e-9)
        assert found.warning.isna().all()


forms = st.just("parquet") | st.tuples(st.sampled_from(",;\t"), st.sampled_from(["", "NA"]))


@settings(max_examples=8)
@given(
    spellings=st.fixed_dictionaries(
        {name: st.sampled_from([str, *own]) for name, own in SPELLINGS.items()}
    ),
    order=st.permutations(range(30)),
    header=st.sampled_from([str, str.upper]),
    form=forms,
)
def test_a_table_in_any_spelling(cli, workspace, table, tmp_path, spellings, order, header, form):
    spelt = {name: table.rows[name].map(spell, "ignore") for name, spell in spellings.items()}
    rows = table.rows.assign(**spelt).iloc[order].rename(columns=header)
    expected = table.expected.iloc[order]
    assert_all_agree(cli, workspace, "sales", rows, expected, table.model, tmp_path, form)


def repaired(units, seed):
    """Readings with gaps, of units that each fail three times."""
    random, lives = np.random.default_rng(seed), []
    for unit in units:
        left = np.concatenate([np.arange(days)[::-1] for days in random.integers(8, 16, 3)])
        heat = (random.normal(60 - left, 1)).round(1).astype(str)
        days = pd.date_range("2026-01-01", periods=len(left)).strftime("%Y-%m-%d")
        lives.append(
            pd.DataFrame({"pump": f"{unit:03}", "day": days, "heat": heat, "failed": left == 0})
        )
    rows = pd.concat(lives, ignore_index=True)
    return rows.assign(heat=rows.heat.mask(random.random(len(rows)) < 0.05))


@pytest.fixture(scope="module", params=["failure", "events"])
def fleet(trained, request):
    name = f"by_{request.param}"
    files = {part: trained.home.with_name(f"{name}_{part}.csv") for part in ("train", "test")}
    rows = {"train": repaired(range(1, 21), 0), "test": repaired(range(21, 24), 1)}
    life, failed = {"failure": "failed"}, rows["test"].failed
    if request.param == "events":
        life = {"events": str(trained.home.with_name("events.csv"))}
        pd.concat(rows.values()).query("failed")[["pump", "day"]].to_csv(
            life["events"], index=False
        )
        rows = {part: own.drop(columns="failed") for part, own in rows.items()}
    for part, path in files.items():
        rows[part].to_csv(path, index=False)
    data = files | {"target": "left", "unit": "pump", "time": "day", "life": life}
    run = train(trained, name, data, features={"fleet": {"windows": 4}})
    expected, model = evaluated(run, ["pump", "day"]), pyfunc(trained, name)
    return SimpleNamespace(
        name=name, rows=rows["test"], failed=failed, expected=expected, model=model
    )


@settings(max_examples=5)
@given(
    unit=st.sampled_from([str, lambda cell: cell.lstrip("0")]),
    day=st.sampled_from([str, *SPELLINGS["day"], lambda cell: cell.replace("-", "")]),
    flags=st.sampled_from([(False, True), ("no", "yes"), ("0", "1")]),
    spoils=st.booleans(),
    seed=st.integers(0, 99),
    form=forms,
)
def test_a_fleet_with_repairs(
    cli, workspace, fleet, tmp_path, unit, day, flags, spoils, seed, form
):
    rows = fleet.rows.assign(pump=fleet.rows.pump.map(unit), day=fleet.rows.day.map(day))
    expected = fleet.expected[ESTIMATES].copy()
    if "failed" in rows:
        rows["failed"] = [flags[failed] for failed in fleet.failed]
    if spoils:  # that row gets no prediction, but it still ends its life
        rows.loc[fleet.failed, "heat"], expected[fleet.failed] = "broken", np.nan
    order = np.random.default_rng(seed).permutation(len(rows))
    rows, expected = rows.iloc[order], expected.iloc[order]
    assert_all_agree(cli, workspace, fleet.name, rows, expected, fleet.model, tmp_path, form)


def test_mlflow_has_a_signature_and_serves_json(table):
    from mlflow.pyfunc.scoring_server import invocations

    schema = table.model.metadata.get_input_schema()
    assert set(map(str.lower, schema.input_names())) == set(SPELLINGS)
    request = json.dumps({"dataframe_records": json.loads(table.rows.to_json(orient="records"))})
    answer = invocations(request, "application/json", table.model, schema)
    served = pd.DataFrame(json.loads(answer.response)["predictions"])
    assert_allclose(served[ESTIMATES], table.expected[ESTIMATES], rtol=1e-9)


def test_odd_values_keep_their_prediction_and_get_a_warning(cli, table, tmp_path):
    rows = table.rows.dropna().head(5).reset_index(drop=True)
    rows.loc[1, "region"], rows.loc[2, "product"], rows.loc[3, "area"] = "West", "new", "900"
    rows.loc[4, ["zip", "area"]] = "99999", "1.797e308"
    rows.to_csv(tmp_path / "rows.csv", index=False)

    done = cli("score", "sales", tmp_path / "rows.csv", "--out", tmp_path / "out.csv")

    scored = pd.read_csv(done["out"])
    assert (done["warnings"], scored.columns[-1]) == (4, "warning")
    assert np.isfinite(scored.prediction).all()
    assert scored.warning.fillna("").tolist()[:3] == [
        "",
        "region: 'West' was not seen in training",
        "product: 'new' was not seen in training",
    ]
    assert scored.warning[3].startswith("area: '900' is far outside training's range, 20")
    assert "zip: '99999' was not seen in training; area: '1.797e+308' is far" in scored.warning[4]
    assert table.model.predict(rows).warning.tolist()[1:] == scored.warning.tolist()[1:]


def test_a_doubtful_percentage_or_date_is_settled_by_the_setting_named(cli, workspace, tmp_path):
    rates = np.random.default_rng(0).integers(0, 300, 300) / 100
    days = np.random.default_rng(1).choice(["01/02/2024", "01/13/2024"], 300)
    rows = pd.DataFrame({"rate": [f"{rate}%" for rate in rates], "day": days})
    rows.assign(y=rates**2 + 5 * (days == days[0])).to_csv(tmp_path / "rates.csv", index=False)
    train(workspace, "rates", {"train": tmp_path / "rates.csv", "target": "y"})

    def score(lines, *settings, status=0):
        (tmp_path / "new.csv").write_text("\n".join(["rate,day", *lines]))
        options = [part for each in settings for part in ("--set", each)]
        done = cli(
            "score",
            "rates",
            tmp_path / "new.csv",
            "--out",
            tmp_path / "o.csv",
            *options,
            status=status,
        )
        return done if status else pd.read_csv(done["out"]).prediction[0]

    assert "--set data.percent=fraction" in score(["0.05,01/02/2024"], status=2)
    for unit, meant in (("fraction", "5%"), ("points", "0.05%")):
        found = score(["0.05,01/02/2024"], f"data.percent={unit}")
        assert found == pytest.approx(score([f"{meant},01/02/2024"]))
    with_a_typo = ["1%,01/02/2024"] * 3 + ["1%,13/01/2024"]
    assert "data.date_order" in score(with_a_typo, status=2)
    assert score(with_a_typo, "data.date_order=mdy") == score(with_a_typo[:1])
