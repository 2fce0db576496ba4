"""The local stack: Airflow's API server, scheduler and DAG processor, and Spark Connect."""

import json
import logging
import os
from base64 import urlsafe_b64encode
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from secrets import token_bytes, token_hex, token_urlsafe

import httpx

from emberfit.devstack.environment import airflow_environment, needs_own_server, require_plain
from emberfit.errors import UserError
from emberfit.execution.services import LOOPBACK, Service, free_port, python_module, stop
from emberfit.execution.spark.server import ConnectServer
from emberfit.orchestration.names import champion_asset
from emberfit.workspace import Workspace

log = logging.getLogger(__name__)

USER, VIEWER = "admin", "viewer"
"""Each has the role of its name."""

# The scheduler's log server would listen on every interface.
_AIRFLOW_SERVICES = {"api-server": [], "scheduler": ["--skip-serve-logs"], "dag-processor": []}
_HEALTH_PARTS = ("metadatabase", "scheduler", "dag_processor")


@dataclass(frozen=True)
class Stack:
    workspace: Workspace

    def up(self, project: Path, port: int, spark_port: int) -> None:
        """Start every service and wait until all are healthy, or leave none running."""
        if not (project / "dags").is_dir():
            raise UserError(f"{project} has no dags folder. Make a project with `emberfit init`.")
        require_plain(self._home)
        running = self.running()
        needed = {*_AIRFLOW_SERVICES, *(["spark"] if needs_own_server(self.workspace) else [])}
        if needed <= set(running):
            log.info("Already running.")
            return
        if running:
            raise UserError(
                f"Part of the stack is running ({', '.join(running)}). Use `emberfit down` first."
            )
        _require_free(port, "--port")
        try:
            self._start(project, port, spark_port)
        except BaseException:
            self.down()
            raise

    def down(self) -> list[str]:
        """Stop every service, and name those that were running."""
        running = self.running()
        stop(self.services)
        return running

    def running(self) -> list[str]:
        return [service.name for service in self.services if service.running]

    @property
    def url(self) -> str:
        return (self._home / "url").read_text()

    @property
    def password(self) -> str:
        return self.passwords[USER]

    @property
    def passwords(self) -> dict[str, str]:
        return json.loads((self._home / "passwords.json").read_text())

    def api(self) -> httpx.Client:
        return api_client(self.url, self.password)

    def _start(self, project: Path, port: int, spark_port: int) -> None:
        workspace, server = self.workspace, ConnectServer(self.workspace)
        self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self._home / "url").write_text(f"http://{LOOPBACK}:{port}")
        if starts_spark := needs_own_server(workspace):
            _require_free(spark_port, "--spark-port")
            log.info("Starting Spark Connect")
            workspace = replace(workspace, spark=server.start(spark_port, detach=True))
        environment = airflow_environment(workspace, self._home, project / "dags")
        environment |= self._settings(port)
        self._migrate(environment)
        log.info("Starting Airflow. Logs: %s", workspace.logs)
        for name, options in _AIRFLOW_SERVICES.items():
            command = python_module("airflow", name, *options)
            self._service(name).start(command, environment, detach=True, cwd=project)
        if starts_spark:
            server.wait()
        for name, part in zip(_AIRFLOW_SERVICES, _HEALTH_PARTS, strict=True):
            self._service(name).wait_until(partial(self._healthy, part))

    def _migrate(self, environment: dict[str, str]) -> None:
        log.info("Preparing Airflow's database")
        migration = self._service("migrate")
        command = python_module("airflow", "db", "migrate")
        if migration.start(command, environment, detach=True).wait():
            raise migration.failure("failed")

    def _settings(self, port: int) -> dict[str, str]:
        keys = {
            "AIRFLOW__API__SECRET_KEY": token_hex(32),
            "AIRFLOW__API_AUTH__JWT_SECRET": token_hex(64),
            "AIRFLOW__CORE__FERNET_KEY": urlsafe_b64encode(token_bytes(32)).decode(),
        }
        # Made now, or Airflow would make a password and print it in its log.
        self._secret("passwords.json", {user: token_urlsafe(15) for user in (USER, VIEWER)})
        return self._secret("keys.json", keys) | {
            "AIRFLOW__API__HOST": LOOPBACK,
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__CORE__PARALLELISM": "4",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin,{VIEWER}:viewer",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self._home / "passwords.json"),
            "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.25",
        }

    def _secret(self, name: str, fresh: dict[str, str]) -> dict[str, str]:
        """What the file holds, which gains any key that it lacks. Its owner alone may read it."""
        file = self._home / name
        file.touch(0o600)
        kept = json.loads(file.read_text() or "{}")
        if fresh.keys() - kept.keys():
            file.write_text(json.dumps(fresh | kept))
        return fresh | kept

    def _healthy(self, part: str) -> bool:
        try:
            answer = httpx.get(f"{self.url}/api/v2/monitor/health", trust_env=False)
        except httpx.TransportError:
            return False
        return answer.is_success and answer.json()[part]["status"] == "healthy"

    def _service(self, name: str) -> Service:
        return Service(name, self.workspace.home / "services", self.workspace.logs / f"{name}.log")

    @property
    def services(self) -> list[Service]:
        return list(map(self._service, ["migrate", *_AIRFLOW_SERVICES, "spark"]))

    @property
    def _home(self) -> Path:
        return self.workspace.home / "airflow"


def api_client(url: str, password: str) -> httpx.Client:
    """A client of Airflow's REST API, logged in."""
    login = {"username": USER, "password": password}
    answer = httpx.post(f"{url}/auth/token", json=login, timeout=60, trust_env=False)
    headers = {"Authorization": f"Bearer {answer.raise_for_status().json()['access_token']}"}
    return httpx.Client(base_url=f"{url}/api/v2", headers=headers, timeout=60, trust_env=False)


def announce_champion(workspace: Workspace, model: str) -> None:
    """Tell the local stack, if it is up, of a champion that was chosen outside Airflow."""
    stack, asset = Stack(workspace), champion_asset(model)
    if "api-server" not in stack.running():
        return
    try:
        with stack.api() as api:
            found = api.get("/assets", params={"name_pattern": asset}).raise_for_status().json()
            for each in found["assets"]:
                if each["name"] == asset:
                    api.post("/assets/events", json={"asset_id": each["id"]}).raise_for_status()
    except httpx.HTTPError as error:
        log.warning("Airflow was not told of the new champion: %s", error)


def _require_free(port: int, option: str) -> None:
    try:
        free_port(port)
    except OSError as error:
        raise UserError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0).lower()}. "
            f"Stop what holds it, or choose another with {option}."
        ) from None
