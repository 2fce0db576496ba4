"""Parses a project's DAG files in a process of its own, and writes what Airflow made of them."""

import json
import sys
import time
from pathlib import Path

import pendulum
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization


def describe(dag):
    stored = DagSerialization.serialize_dag(dag)
    timetable = DagSerialization.deserialize_dag(stored).timetable
    interval = timetable.infer_manual_data_interval(run_after=pendulum.datetime(2026, 3, 30, 12))
    return {
        "tags": sorted(dag.tags),
        "docs": dag.doc_md,
        "catchup": dag.catchup,
        "timetable": json.dumps(stored["timetable"]),
        "interval": [interval.start.isoformat(), interval.end.isoformat()],
        "params": {name: dag.params.get_param(name).dump() for name in dag.params},
        "tasks": {
            task.task_id: {
                "upstream": sorted(task.upstream_task_ids),
                "owner": task.owner,
                "retries": task.retries,
                "timeout": task.execution_timeout.total_seconds(),
                "docs": task.doc_md,
                "outlets": [outlet.name for outlet in task.outlets],
            }
            for task in dag.tasks
        },
    }


if __name__ == "__main__":
    started = time.perf_counter()
    bag = DagBag(sys.argv[1])
    found = {
        "seconds": time.perf_counter() - started,
        "imported": sorted({name.partition(".")[0] for name in sys.modules}),
        "errors": bag.import_errors,
        "dags": {name: describe(dag) for name, dag in bag.dags.items()},
    }
    Path(sys.argv[2]).write_text(json.dumps(found))
