"""One model's life so far, as the registry has it."""

from dataclasses import dataclass
from typing import Self

from emberfit.errors import UserError
from emberfit.registry.gate import may_succeed
from emberfit.registry.models import ModelRegistry, Record, Version

MAX_VERSIONS = 100
"""Each costs a call to the registry."""


@dataclass(frozen=True)
class History:
    name: str
    records: dict[Version, Record]
    """Of the newest versions and the champion, newest first."""
    total: int
    champion: Version | None
    reason: str
    """Why it is the champion."""
    former: Version | None
    """The champion that an undo would leave."""
    can_undo: bool

    @classmethod
    def read(cls, registry: ModelRegistry, name: str) -> Self:
        versions = registry.versions(name)[::-1] if registry.has(name) else []
        champion = registry.champion(name)
        shown = [own for at, own in enumerate(versions) if at < MAX_VERSIONS or own == champion]
        try:
            former, can_undo = registry.former_champion(name), True
        except UserError:
            former, can_undo = None, False
        records = {version: registry.read_record(version) for version in shown}
        reason = registry.reason_for(champion) if champion else ""
        return cls(name, records, len(versions), champion, reason, former, can_undo)

    def can_promote(self, version: Version) -> bool:
        if version == self.champion or not self.records[version].usable:
            return False
        return not (self.champion and any(may_succeed(version.tags, self.champion.tags)))
