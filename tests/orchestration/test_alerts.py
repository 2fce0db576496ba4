"""An alert under Airflow: the run is complete, and its last task fails."""

import pandas as pd
import pytest
from tests.projects import command, make_project, spec_file


@pytest.mark.slow
def test_an_alert_fails_the_check_task_and_gives_status_3(tmp_path):
    project = make_project(tmp_path, spread={"compare": {"threshold": "auto"}})
    run, rows = ("run", spec_file(project, "spread")), project / "data/rows.csv"
    assert command(*run, cwd=project)["alerts"] == []
    (pd.read_csv(rows) + 1).to_csv(rows, index=False)

    outcome = command(*run, "--airflow", cwd=project, status=3)
    assert "a has moved: the median rose" in outcome["alerts"][0]
    assert outcome["curves"][0]["moved"]
    [log] = project.glob(".emberfit/logs/airflow-*.log")
    assert "AirflowFailException: Since run" in log.read_text()
