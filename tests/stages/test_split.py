import numpy as np
import pandas as pd
import pytest
from tests.regression import FLEET, fleet_rows, linear_rows, result_of, run_rows, split_rows

from emberfit.dataset.plan import SEGMENT, Plan
from emberfit.errors import DataError


def split(workspace, rows, **settings):
    return split_rows(run_rows(workspace, rows, "split", **settings))


def test_rows_land_on_the_same_subset_whatever_the_files_and_order(workspace):
    rows = linear_rows(1000)
    first = split(workspace, rows)
    shuffled = split(workspace, rows.sample(frac=1, random_state=0).iloc[:, ::-1], files=3)
    assert first.subset.value_counts().to_dict() == {"train": 800, "validation": 100, "test": 100}
    assert first[["a", SEGMENT]].equals(shuffled[["a", SEGMENT]])
    reseeded = split(workspace, rows, seed=1)
    assert set(reseeded.a[reseeded.subset == "test"]) != set(first.a[first.subset == "test"])


def test_duplicates_stay_together_even_under_new_ids(workspace):
    rows = pd.concat([linear_rows(300)] * 3).assign(id=range(900))
    assert split(workspace, rows).groupby("a").block.nunique().max() == 1


def test_chance_repeats_are_spread_over_the_subsets(workspace):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(3, size=(3000, 3)), columns=["a", "b", "y"])
    found = split(workspace, rows)
    assert found.groupby(["a", "b"]).subset.nunique().min() == 3
    assert (found.subset == "test").mean() == pytest.approx(0.1, abs=0.02)


def test_units_stay_whole(workspace):
    found = split(workspace, fleet_rows(), data=FLEET)
    assert found.groupby("unit").block.nunique().max() == 1
    assert found.groupby("subset").unit.nunique().to_dict() == {
        "train": 32,
        "validation": 4,
        "test": 4,
    }


def test_a_date_column_splits_by_time(workspace):
    rows = linear_rows().assign(day=pd.date_range("2024-01-01", periods=200).repeat(3))
    run = run_rows(workspace, rows, "split")
    spans = split_rows(run).groupby("block").day.agg(["min", "max"])
    assert "by time (day)" in result_of(run, "split")["method"]
    assert (spans["max"].to_numpy()[:-1] < spans["min"].to_numpy()[1:]).all()


def test_a_time_split_trains_only_on_labels_known_at_each_cutoff(workspace):
    rows = fleet_rows().assign(cycle=lambda rows: rows.cycle + 10 * rows.unit)
    run = run_rows(workspace, rows, "split", data=FLEET, split={"by": "time"})
    found, plan = split_rows(run), Plan(**result_of(run, "split")["plan"])
    for fold in plan.folds():
        train, holdout = (
            found[found[SEGMENT].isin(segments)] for segments in (fold.train, fold.holdout)
        )
        assert (train.cycle + train.y).max() < holdout.cycle.min()
    final = found[found[SEGMENT].isin(plan.final().train)]
    assert (final.cycle + final.y).max() < found[found.subset == "test"].cycle.min()
    assert len(plan.folds()) >= 5
    assert len(final) < (found.subset != "test").sum()


@pytest.mark.parametrize(
    ("rows", "data", "message"),
    [
        (linear_rows(3), {}, r"too few distinct rows \(3\)"),
        (fleet_rows(2), FLEET, r"too few units \(2\)"),
    ],
)
def test_too_little_to_split(workspace, rows, data, message):
    with pytest.raises(DataError, match=message):
        split(workspace, rows, data=data)


def test_undated_rows_train(workspace):
    days = pd.Series(pd.date_range("2024-01-01", periods=600)).mask(np.arange(600) % 50 == 0)
    found = split(workspace, linear_rows().assign(day=days))
    assert found.subset[found.day.isna()].tolist() == ["train"] * 12


def test_a_date_with_two_values_is_no_timeline(workspace):
    rows = linear_rows().assign(day=pd.to_datetime(["2024-01-01", "2024-06-01"] * 300))
    assert "by row hash" in result_of(run_rows(workspace, rows, "split"), "split")["method"]
