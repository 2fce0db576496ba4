"""check: gather the alerts that earlier stages raised, once the report is out.

The run is complete either way. An alert fails this task in Airflow, with no retry, and gives a
command the exit status 3.
"""

from upath import UPath

from emberfit.runs.run import Run
from emberfit.stages.runner import alerts
from emberfit.storage.result import StageResult


class CheckResult(StageResult):
    stage = "check"
    shown = {"alerts"}

    alerts: list[str] = []


def run(run: Run, out: UPath) -> CheckResult:
    raised = alerts(run)
    return CheckResult(alerts=raised, headline=[f"Alert: {alert}" for alert in raised])
