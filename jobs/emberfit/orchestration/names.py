"""Names that the DAGs, the plugin and the CLI must agree on."""

import hashlib
import re

TAG = "emberfit"
MODEL_TAG = "emberfit model"
"""Of a DAG that registers a model, and so has a Model tab."""
REGISTRY_PARAM = "registry"
"""Of the task `register`: the spec's `registry.uri`, for the API server, which reads no specs."""
FAILURE_KEY = "failure"
"""Of the XCom that says why a task failed."""


def champion_asset(model: str) -> str:
    return f"emberfit://champion/{model}"


def folder_name(airflow_run_id: str) -> str:
    """Readable, unique, and free of the colons that Hadoop refuses in a path."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", airflow_run_id).strip("-")[:60] or "run"
    return f"{readable}-{hashlib.sha256(airflow_run_id.encode()).hexdigest()[:8]}"
