"""The `schedule` section: when Airflow runs the pipeline, and how patiently."""

from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, field_validator

from emberfit.spec.base import Many, Section


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown zone {name!r}. Write one such as Europe/Paris.") from None
    return name


Zone = Annotated[str, AfterValidator(_known_zone)]
AssetName = Annotated[str, Field(pattern=r"^[!-~]+$", max_length=1500)]
"""An Airflow asset's name or URI."""


class Schedule(Section):
    cron: str | None = None
    timezone: Zone = "UTC"
    assets: Many[AssetName] = []
    """An update of any of these starts a run."""
    emits: Many[AssetName] = []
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
