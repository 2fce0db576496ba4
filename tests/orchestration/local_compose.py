"""The compose file's services as local processes, for machines with no Docker engine.

Commands, settings, health checks and start order are the file's own, as `docker-compose config`
resolves them. Only names change: each host becomes loopback, each port a free one, and each path
a temporary one. PostgreSQL's image is stood in for by what its entry point does.
"""

import json
import re
import shutil
import subprocess
from contextlib import suppress

import psutil
import pytest
from tests.projects import environment, wait_for

from emberfit.execution.services import LOOPBACK, Service, free_port, stop

PORTS = ("5000", "7077", "8080", "8081", "8082", "15002")


def resolved_services(project, **variables):
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(program[0]) or subprocess.call([*program, "version"]):
        pytest.skip("Docker Compose is not installed")
    command = [*program, "config", "--format", "json"]
    printed = subprocess.check_output(command, cwd=project, env=environment(**variables))
    return json.loads(printed.replace(b"$$", b"$"))["services"]


class LocalCompose:
    def __init__(self, project, postgres):
        self.project = project
        self.services = resolved_services(project, POSTGRES_PASSWORD=postgres.password)
        self.root = project / "containers"
        self.ports = {port: str(free_port()) for port in PORTS} | {"5432": str(postgres.port)}
        self.running = {}
        self.root.mkdir()
        (self.root / "project").symlink_to(project)
        settings = self.services["postgres"]["environment"]
        assert settings["POSTGRES_USER"] == postgres.user
        postgres.sql(f"CREATE DATABASE {settings['POSTGRES_DB']}")
        postgres.sql((project / "include/docker/databases.sql").read_text())
        self.running["postgres"] = []

    def up(self):
        """Start each service as soon as those that it depends on are ready."""
        waiting = {name: each for name, each in self.services.items() if name not in self.running}
        ready = set()

        def advance():
            for name, service in list(waiting.items()):
                if ready >= set(service.get("depends_on", ())):
                    self.start(name)
                    del waiting[name]
            ready.update(filter(self.is_ready, set(self.running) - ready))
            return ready == set(self.services)

        wait_for(advance, pause=1)

    def start(self, name):
        self.running[name] = []
        for replica in range(self.services[name].get("deploy", {}).get("replicas", 1)):
            service = Service(f"{name}-{replica}", self.root, self.root / f"{name}-{replica}.log")
            program, *arguments = self.services[name]["command"]
            command = [program, *map(self.local, arguments)]
            process = service.start(command, self.variables(name), detach=True, cwd=self.project)
            self.running[name].append((service, process))

    def is_ready(self, name):
        check = self.services[name].get("healthcheck")
        for service, process in self.running[name]:
            if process.poll() is not None and (check or process.returncode):
                raise service.failure("stopped")
        if not check:  # a job, which is ready when it has ended
            return all(process.returncode == 0 for _, process in self.running[name])
        command = list(map(self.local, check["test"][1:]))
        return not subprocess.run(command, env=self.variables(name), capture_output=True).returncode

    def kill(self, name):
        """End every process of one replica at once, as when its machine is lost."""
        service, leader = self.running[name].pop(0)
        for process in service.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        leader.wait()
        wait_for(lambda: not service.running)

    def down(self):
        stop(service for replicas in self.running.values() for service, _ in replicas)

    def variables(self, name):
        own = {key: self.local(text) for key, text in self.services[name]["environment"].items()}
        return environment(SPARK_LOCAL_IP=LOOPBACK, **own)

    def local(self, text):
        hosts = "|".join([*self.services, r"0\.0\.0\.0"])
        text = re.sub(rf"(?:^|(?<=[@=])|(?<=//)|(?<=tcp/))({hosts})(?=$|:\d|/\d)", LOOPBACK, text)
        text = re.sub(rf"\b({'|'.join(self.ports)})\b", lambda port: self.ports[port[0]], text)
        return text.replace("/opt/emberfit", str(self.root))
