"""A gang: tasks that all run at the same time, and talk to each other."""

from dataclasses import dataclass
from math import inf
from time import monotonic

from emberfit.errors import UserError


class NoGangError(UserError):
    """The executor cannot run so many tasks together. The message says how it could."""


@dataclass(eq=False)
class Gang:
    """As one of its tasks sees it. This base class is a task on its own.

    Every task must make the same calls in the same order, since each waits for the others.
    """

    rank: int = 0
    size: int = 1
    """This task's number, and how many there are."""

    def all_gather(self, message: str) -> list[str]:
        """Every task's message, by rank."""
        return [message]

    def addresses(self) -> list[str]:
        """By rank, an `IP:PORT` that is free for each task to listen on."""
        raise NotImplementedError("A task on its own opens no socket.")

    def least(self, number: float) -> float:
        return min(map(float, self.all_gather(str(number))))

    def seconds_until(self, deadline: float) -> float:
        """The same answer in every task, although each has its own `monotonic` clock."""
        return inf if deadline == inf else self.least(deadline - monotonic())


ALONE = Gang()
