"""Gangs. Whatever opens LightGBM's socket is in `gang_cases.py`, and runs in a namespace."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from tests.execution.standalone import run_isolated, why_not_isolated
from tests.projects import environment

from emberfit.execution.gang import NoGangError
from emberfit.execution.local import LocalExecutor
from emberfit.execution.spark.barrier import slots_for


@pytest.mark.server
def test_lightgbm_on_a_standalone_cluster(tmp_path, pytestconfig):
    if reason := why_not_isolated():
        pytest.skip(reason)
    status, output = run_isolated(
        *("-m", "pytest", Path(__file__).with_name("gang_cases.py"), "--durations=0"),
        *("-p", "no:cacheprovider", "--basetemp", tmp_path / "cases"),
        seconds=600,
        cwd=pytestconfig.rootpath,
        # Short-lived JVMs are quicker without the optimising compiler.
        env=environment(JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1", PYTEST_ADDOPTS=""),
        stderr=subprocess.STDOUT,
    )
    print(output)
    assert status == 0
    assert "skipped" not in output.splitlines()[-1]


def test_this_machine_runs_a_gang_of_one_and_no_more(workspace):
    executor = LocalExecutor(workspace)
    assert executor.gang(lambda gang: gang.all_gather("hello"), 1) == [["hello"]]
    with pytest.raises(NoGangError, match="--spark URL"):
        executor.gang(lambda gang: gang.rank, 2)


def test_dynamic_allocation_is_refused():
    spark = SimpleNamespace(
        conf={"spark.master": "yarn", "spark.dynamicAllocation.enabled": "true"}
    )
    with pytest.raises(NoGangError, match=r"dynamicAllocation\.enabled to false"):
        slots_for(spark, 2)
