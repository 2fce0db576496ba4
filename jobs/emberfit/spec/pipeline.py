"""What every kind of spec has."""

from pydantic import Field, NonNegativeInt, PositiveInt

from emberfit.spec.base import Name, Section
from emberfit.spec.checks import Checks
from emberfit.spec.data import Data
from emberfit.spec.schedule import Schedule


class Spec(Section):
    name: Name
    kind: str
    description: str = ""
    seed: NonNegativeInt = Field(0, lt=2**31)
    data: Data
    checks: Checks = Field(Checks(), alias="validate")
    schedule: Schedule = Schedule()
    keep_runs: PositiveInt = 10
    """How many of the newest runs keep their intermediate data."""

    def named_columns(self) -> list[str]:
        """Columns that must exist. Ingest gives them this spelling, whatever the file's case."""
        data = self.data
        return [name for name in (data.target, data.unit, data.time) if name]

    def uses(self, column: str) -> bool:
        """Whether the run reads this column: only then can a bad cell in it cost a row."""
        return column in self.named_columns()

    def tasks_of(self, stage: str) -> list[str]:
        """The tasks that a stage becomes."""
        return [stage]
