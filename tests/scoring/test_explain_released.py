"""A released model is explained from the summaries that it already stores."""

import pandas as pd
import pytest
from tests.released import test_format_1 as released
from tests.scoring.test_explain import assert_adds_up

project, workspace = released.project, released.workspace


@pytest.mark.parametrize(("name", "rows"), released.SCORED.items())
def test_a_released_model_is_explained(cli, project, name, rows):
    cli("score", name, project / rows, "--out", project / "out.parquet", "--explain")
    found = pd.read_parquet(project / "out.parquet")
    released.assert_as_released(found, project, name)
    assert_adds_up(found)
