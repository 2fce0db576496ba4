"""How a run came about."""

from datetime import datetime

from pydantic import AliasChoices, BaseModel, Field


class Trigger(BaseModel):
    start: datetime | None = None
    end: datetime | None = None
    """The data interval, start included and end excluded, where there is one."""
    backfill: bool = False
    overridden: list[str] = []
    """Keys of the spec that were set for this run alone."""
    one_off: bool = Field(False, validation_alias=AliasChoices("one_off", "quick"))
    """Started with no spec file, so it is compared with no earlier run. `quick` in format 1."""
