import os
import subprocess
import sys

import psutil
import pytest
from tests.projects import wait_for

from emberfit.errors import UserError
from emberfit.execution.services import Service, stop


@pytest.fixture
def service(tmp_path):
    service = Service("sleeper", tmp_path, tmp_path / "log")
    yield service
    stop([service], patience=0.5)


def test_stopping_ends_the_children_too_even_if_they_ignore_it(service):
    service.start(["sh", "-c", "trap '' TERM; sleep 600 & wait"], os.environ, detach=True)
    wait_for(lambda: len(service.processes()) == 2, pause=0.02)
    leader, child = sorted(service.processes(), key=lambda process: process.name())
    with pytest.raises(UserError, match="already running"):
        service.start(["true"], os.environ, detach=True)
    stop([service], patience=0.3)
    assert not service.running
    assert leader.wait(30) == -9
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


def test_a_stale_process_id_stops_nothing(service, tmp_path):
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as bystander:
        (tmp_path / "sleeper.pid").write_text(str(bystander.pid))
        stop([service])
        alive = bystander.poll() is None
        bystander.kill()
    assert alive


def test_a_service_that_dies_is_reported_with_its_log(service):
    service.start(["sh", "-c", "echo no licence"], os.environ, detach=True)
    with pytest.raises(RuntimeError, match=r"(?s)sleeper stopped.*no licence"):
        service.wait_until(lambda: False)


def test_a_service_ends_when_its_starter_is_killed(service, tmp_path):
    imports = "import os, sys, time, pathlib; from emberfit.execution.services import *"
    sleeper = f"{imports}; end_with_parent(); time.sleep(600)"
    starter = (
        f"{imports}; folder = pathlib.Path(sys.argv[1]); "
        "Service('sleeper', folder, folder / 'log')"
        ".start([sys.executable, '-c', sys.argv[2]], os.environ, detach=False); "
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", starter, tmp_path, sleeper]).returncode == -9
    wait_for(lambda: not service.running, seconds=60, pause=0.05)
    assert service.log.read_text() == ""
