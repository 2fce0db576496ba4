"""Shows the specs that cannot become DAGs as an import error in Airflow's UI.

An error takes all of its file's DAGs off the schedule, so this file has none.
"""

from pathlib import Path

from emberfit.errors import SpecError
from emberfit.orchestration.factory import broken_specs

if faults := broken_specs(Path(__file__).parents[1] / "include" / "pipelines"):
    raise SpecError("\n".join(faults))
