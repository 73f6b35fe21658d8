import json
import shutil
import subprocess
from pathlib import Path

import pytest

DOCKER = Path(__file__).resolve().parents[2] / "docker"
FILLED_IN = {"POSTGRES_PASSWORD": "a", "PREFECT_PASSWORD": "b", "SITE_FOLDER": "/srv/site", "SITE_TIMEZONE": "UTC"}


def config(environment):
    if not (compose := shutil.which("docker-compose")):
        pytest.skip("docker-compose is not installed")
    command = [compose, "--env-file", "env.example", "--profile", "gpu", "config", "--format", "json"]
    return subprocess.run(command, cwd=DOCKER, env=environment, capture_output=True, text=True)


def test_the_compose_file_is_valid_and_publishes_on_loopback_only():
    services = json.loads(config(FILLED_IN).stdout)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["setup"]


def test_each_image_is_built_by_one_service():
    services = json.loads(config(FILLED_IN).stdout)["services"].values()
    assert sorted(service["image"] for service in services if "build" in service) == ["odpredict:cpu", "odpredict:cuda"]


@pytest.mark.parametrize("password", ["POSTGRES_PASSWORD", "PREFECT_PASSWORD"])
def test_no_password_has_a_default(password):
    refusal = config({name: value for name, value in FILLED_IN.items() if name != password})
    assert refusal.returncode and password in refusal.stderr
