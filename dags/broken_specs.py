"""Shows the specs that cannot become DAGs as an import error in Airflow's UI.

An error takes all of its file's DAGs off the schedule, so this file has none.
"""

from pathlib import Path

from emberfit.errors import SpecError
from emberfit.orchestration.catalog import Catalog

if faults := Catalog.read(Path(__file__).parents[1] / "include" / "pipelines").faults:
    raise SpecError("\n".join(faults))
