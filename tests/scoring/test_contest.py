import shutil

import numpy as np
import pandas as pd
import pytest
from tests.regression import pipeline_of, run_rows

from emberfit.scoring.contest import hold_contest
from emberfit.tables.plan import KEY


def contest(run, champions_folder, champion=None):
    return hold_contest(run, pipeline_of(run), pipeline_of(champion or run), str(champions_folder))


@pytest.mark.usefixtures("either_way")
def test_a_life_that_the_champion_saw_a_row_of_is_left_out_whole(run_of, pumps, tmp_path):
    run = run_of("pumps")
    test = pd.read_parquet(str(run.folder / "evaluate" / "predictions")).query("split == 'test'")
    rows, first = pd.read_parquet(str(run.folder / "split" / "rows")), test.iloc[0]
    shutil.copytree(str(run.folder), tmp_path / "champion")
    seen = rows[(rows.pump == first.pump) & (rows.day == first.day)][KEY]
    seen.to_frame("key").to_parquet(tmp_path / "champion/refit/seen/more.parquet", index=False)

    found = contest(run, tmp_path / "champion")

    fair = test[(test.pump != first.pump) | (test.life != first.life)]
    assert 0 < found.rows == len(fair) < len(test)
    assert found.champion == pytest.approx(((fair.prediction - fair.left) ** 2).mean() ** 0.5)


def test_new_rows_count_although_their_inputs_repeat_by_chance(workspace):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: random.integers(3, size=4000) for name in "ab"})
    rows["y"] = rows.a + random.normal(size=4000)
    champion, candidate = (run_rows(workspace, own, "refit") for own in (rows[:2000], rows[2000:]))
    found = contest(candidate, champion.folder, champion)
    assert found.rows == candidate.summary("split")["result"]["rows"]["test"]


def test_a_champion_that_cannot_be_compared_stays(run_of, pumps, houses, tmp_path):
    assert "is gone" in contest(run_of("pumps"), tmp_path).obstacle
    other = run_of("houses")
    assert "'area.m2'" in contest(run_of("pumps"), other.folder, other).obstacle
