"""Background processes on this machine, which a later command can find by their locks and stop."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from emberfit.errors import UserError

LOOPBACK = "127.0.0.1"
_PARENT = "EMBERFIT_PARENT"


@dataclass(frozen=True)
class Service:
    name: str
    folder: Path
    """Holds the process id, in a file that stays locked while the service lives."""
    log: Path

    @property
    def running(self) -> bool:
        try:
            with self._pid_file.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def start(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        *,
        detach: bool,
        cwd: Path | None = None,
    ) -> subprocess.Popen[bytes]:
        """Unless detached, a service that calls `end_with_parent` never outlives this process."""
        lock = try_lock(self._pid_file)
        if lock is None:
            raise UserError(f"{self.name} is already running. Stop it with `emberfit down`.")
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with lock, self.log.open("ab") as log:
            process = subprocess.Popen(
                command,
                env={**environment, _PARENT: "" if detach else str(os.getpid())},
                cwd=cwd,
                stdin=subprocess.DEVNULL if detach else subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
            lock.truncate(0)
            lock.write(str(process.pid))
        return process

    def wait_until(self, healthy: Callable[[], bool], seconds: float = 300) -> None:
        deadline = time.monotonic() + seconds
        while not healthy():
            if not self.running:
                raise self.failure("stopped")
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {seconds:.0f} s")
            time.sleep(0.1)

    def failure(self, how: str) -> RuntimeError:
        ending = "\n".join(self.log.read_text(errors="replace").splitlines()[-20:])
        return RuntimeError(f"{self.name} {how}. Its log, {self.log}, ends:\n{ending}")

    def processes(self) -> list[psutil.Process]:
        """Its process group, which outlives a crashed leader, and all that those started."""
        if not self.running:
            return []
        group, found = int(self._pid_file.read_text()), []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if os.getpgid(process.pid) == group:
                    found += [process, *process.children(recursive=True)]
        return list(dict.fromkeys(found))

    @property
    def _pid_file(self) -> Path:
        return self.folder / f"{self.name}.pid"


def stop(services: Iterable[Service], patience: float = 10) -> None:
    end([process for service in services for process in service.processes()], patience)


def end(processes: list[psutil.Process], patience: float = 10) -> None:
    """Ask every process to end, and kill those that have not in time."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        deadline = time.monotonic() + patience
        while (processes := list(filter(_alive, processes))) and time.monotonic() < deadline:
            time.sleep(0.05)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def end_with_parent() -> None:
    """Called in a service: end its process group when the starter dies, even by SIGKILL."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.killpg(0, signal.SIGTERM)
        time.sleep(5)
        os.killpg(0, signal.SIGKILL)

    if parent := os.environ.pop(_PARENT, None):
        threading.Thread(target=watch, args=[int(parent)], daemon=True).start()


def python_module(module: str, *arguments: object) -> list[str]:
    """The command that runs a module in this environment, unshadowed by the current folder."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def free_port(wanted: int = 0) -> int:
    """The wanted port, or any port if it is 0. Raises OSError if it cannot be had."""
    with socket.create_server((LOOPBACK, wanted)) as probe:
        return probe.getsockname()[1]


def try_lock(path: Path) -> IO[str] | None:
    """Make and lock the file, unless another has it. Closing it, or any death, frees the lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file
