"""What every kind of spec has, and what a run adds to it."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from emberfit.spec.base import Location, Many, Name, Section, Zone
from emberfit.spec.data import Data

AssetName = Annotated[str, Field(pattern=r"^[!-~]+$", max_length=1500)]
"""An Airflow asset's name or URI."""


class DeclaredAsset(Section):
    """An asset in full. Every DAG that declares it must give the same name and URI."""

    name: AssetName
    uri: AssetName | None = None

    def __str__(self) -> str:
        return self.name


def _locate_named(suite: object, info: ValidationInfo) -> object:
    """A bare name stands for a file in the `expectations` folder beside the spec's folder."""
    if not isinstance(suite, str) or suite.endswith(".json") or Path(suite).name != suite:
        return suite
    folder: Path = (info.context or {}).get("folder", Path())
    return str(folder.resolve().parent / "expectations" / f"{suite}.json")


class Checks(Section):
    """`validate`: what the rows must satisfy before anything is learned from them."""

    suite: Annotated[Location, BeforeValidator(_locate_named)] | None = None
    """A Great Expectations suite, as JSON."""
    min_rows: PositiveInt = 1
    min_share: float = Field(0.5, ge=0, le=1)
    """The fewest rows, as a share of the smallest input that recent runs accepted."""
    max_age_days: PositiveFloat | None = None
    """How far the newest row may lag behind the window's end or, with no window, the run."""
    max_missing: float | None = Field(None, ge=0, le=1)
    """The largest share of empty cells in a used column. If unset, over half is a warning."""


class Schedule(Section):
    """When Airflow runs the pipeline, and how patiently."""

    cron: str | None = None
    timezone: Zone = "UTC"
    assets: Many[DeclaredAsset | AssetName] = []
    """An update of any of these starts a run. Text refers to an asset that some DAG declares."""
    emits: Many[DeclaredAsset | AssetName] = []
    """Updated when a run succeeds."""
    retries: int = Field(2, ge=0, le=100)
    retry_delay_minutes: NonNegativeFloat = Field(1, le=1440)
    timeout_minutes: PositiveFloat = Field(120, le=43200)
    """For each task."""
    owner: str = Field("emberfit", min_length=1, max_length=100)

    @field_validator("cron")
    @classmethod
    def _comes_round(cls, cron: str | None) -> str | None:
        if cron is None:
            return None
        from croniter import croniter

        try:
            croniter(cron).get_next()
        except ValueError:
            raise ValueError(
                f"{cron!r} names no time. Write minute, hour, day, month and weekday, such as "
                "'0 3 * * *', or @hourly, @daily, @weekly, @monthly or @yearly."
            ) from None
        return cron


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


class Trigger(BaseModel):
    """How a run came about."""

    start: datetime | None = None
    end: datetime | None = None
    """The data interval, start included and end excluded, where there is one."""
    backfill: bool = False
    overridden: list[str] = []
    """Keys of the spec that were set for this run alone."""
    one_off: bool = Field(False, validation_alias=AliasChoices("one_off", "quick"))
    """Started with no spec file, so it is compared with no earlier run. `quick` in format 1."""
