import shutil

import pandas as pd
import pytest
from tests.regression import pipeline_of

from emberfit.scoring.contest import hold_contest
from emberfit.tables.parts import KEY


def contest(run, champions_folder, champion=None):
    return hold_contest(run, pipeline_of(run), pipeline_of(champion or run), str(champions_folder))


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


def test_a_champion_that_cannot_be_compared_stays(run_of, pumps, houses, tmp_path):
    assert "is gone" in contest(run_of("pumps"), tmp_path).obstacle
    other = run_of("houses")
    assert "'area.m2'" in contest(run_of("pumps"), other.folder, other).obstacle
