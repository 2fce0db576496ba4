"""The environment of an Airflow that emberfit starts on this machine."""

import os
import re
import sys
from pathlib import Path

from emberfit.errors import UserError
from emberfit.workspace import Workspace


def airflow_environment(workspace: Workspace, airflow_home: Path, dags: Path) -> dict[str, str]:
    """Settings meant for another Airflow, such as its database, are not passed on."""
    require_plain(airflow_home)
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AIRFLOW__") and name != "AIRFLOW_CONFIG"
    }
    return inherited | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
        "EMBERFIT_HOME": str(workspace.home),
        "EMBERFIT_RUNS": workspace.runs,
        "EMBERFIT_SPARK": workspace.spark or "",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "AIRFLOW_HOME": str(airflow_home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "false",
    }


def require_plain(airflow_home: Path) -> None:
    """Airflow pastes its home, unescaped, into its settings and into its database's URL."""
    if found := re.search(r"[?%$]", str(airflow_home)):
        raise UserError(
            f"Airflow cannot keep its files in {airflow_home}, whose path has a {found[0]!r}. "
            "Use a folder with no ?, % or $ in its path."
        )


def needs_own_server(workspace: Workspace) -> bool:
    """Whether Airflow's tasks need a Connect server from us, in front of the workspace's master."""
    return not (workspace.spark or "").startswith(("sc://", "submit"))
