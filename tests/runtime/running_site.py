"""A site under `odpredict up`, driven as its users drive it: by commands, Prefect's REST API and SQL."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4
from zoneinfo import ZoneInfo

import psycopg
import requests

from odpredict.domain.clock import DAY
from odpredict.ingest import load_file
from odpredict.runtime.local.processes import are_free
from odpredict.runtime.state import RunState
from odpredict.simulation import Simulator
from odpredict.site import Site

ODPREDICT = [sys.executable, "-m", "odpredict"]
SETTINGS = """
[network]
timezone = "{zone}"
name = "Test 地铁"
interval_minutes = 60
service_start = "{turn:02}:00"
service_end = "{turn:02}:00"
[forecast]
horizons = 2
[feeds]
counts_delay_minutes = 0
cards_ready = "{ready:02}:00"
[weather]
provider = "none"
[training]
models = ["profile"]
[ingest]
settle_seconds = 0
[operations]
backup_folder = "backups"
"""


def eventually(check, seconds=120, every=0.25):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(every)
    return result


def free_port():
    """With the next one free too, for the live page."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if are_free(port):
            return port


class Pager(ThreadingHTTPServer):
    """Receives the webhook's messages and the heartbeat's pings. It answers 500 to some that mention a hiccup."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "hiccup" in message["text"] and self.server.hiccups:
                self.server.hiccups -= 1
                self.send_response(500)
            else:
                self.server.messages.append(message | {"key": self.headers["X-Key"]})
                self.send_response(200)
            self.end_headers()

        def do_GET(self):
            self.server.pings += 1
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.messages, self.pings, self.url = [], 0, f"http://127.0.0.1:{self.server_port}/secret-token"
        self.hiccups = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def about(self, words):
        return [message for message in self.messages if words in message["text"]]


class RunningSite:
    """Hourly, with 20 days of history but not last night's records. Nothing is scheduled in the next 20 minutes."""

    def __init__(self, folder):
        zone = "Asia/Shanghai" if datetime.now(UTC).minute < 30 else "Asia/Kolkata"
        hour = datetime.now(ZoneInfo(zone)).hour
        folder.mkdir()
        settings = SETTINGS.format(zone=zone, turn=(hour - 8) % 24, ready=(hour - 7) % 24)
        (folder / "odpredict.toml").write_text(settings, encoding="utf-8")
        self.site = Site.create(folder, zone)
        self.clock, self.state, self.port, self.pager = self.site.clock, RunState(folder), free_port(), Pager()
        self.url = f"http://127.0.0.1:{self.port}"
        self.issue = self.clock.interval(self.clock.now())
        self.today = self.clock.day(self.issue)
        self.simulator = Simulator(self.site.settings, stations=5)
        inherited = {name: value for name, value in os.environ.items() if name != "PREFECT_HOME"}
        self.environment = inherited | {
            "HOME": str(folder.parent / "home"),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"),  # noqa: PTH111
            "ODPREDICT_WEBHOOK_URL": self.pager.url,
            "ODPREDICT_HEARTBEAT_URL": self.pager.url,
            "PREFECT_WORKER_QUERY_SECONDS": "0.5",
            "PREFECT_SERVER_EVENTS_PROACTIVE_GRANULARITY": "PT1S",
        }
        ends = {"stations": None, "links": None, "od": self.today - DAY, "counts": self.clock.start(self.issue - 1)}
        for kind, end in ends.items():
            load_file(self.site, kind, self.simulator.write(kind, folder / f"{kind}.csv", self.today - 20 * DAY, end))

    def command(self, *words, folder=None, **environment):
        options = {"cwd": folder or self.site.folder, "env": self.environment | environment}
        return subprocess.run([*ODPREDICT, *map(str, words)], capture_output=True, text=True, **options)

    @cached_property
    def logins(self):
        return json.loads(self.command("logins", "--json").stdout)

    @property
    def remote_environment(self):
        return {"PREFECT_API_URL": f"{self.url}/api", "PREFECT_API_AUTH_STRING": self.logins["prefect_auth_string"]}

    def api(self, path, body=None, method="POST"):
        login = tuple(self.logins["prefect_auth_string"].split(":"))
        response = requests.request(method, f"{self.url}/api/{path}", json=body, auth=login, timeout=60)
        response.raise_for_status()
        return response.json() if response.content else None

    def deployment(self, flow):
        return self.api(f"deployments/name/{flow}/{self.site.name}", method="GET")

    def start(self, flow, due=None, queue=None, **parameters):
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": (due or self.clock.now()).isoformat()}}
        body = {"parameters": parameters, "state": state, "work_queue_name": queue}
        return self.api(f"deployments/{self.deployment(flow)['id']}/create_flow_run", body)["id"]

    def flow_run(self, run_id):
        return self.api(f"flow_runs/{run_id}", method="GET")

    def ended(self, run_id):
        eventually(lambda: self.flow_run(run_id)["state_type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED"))
        return self.flow_run(run_id)["state"]

    def completed(self, run_id):
        """Returns the run's summary."""
        state = self.ended(run_id)
        assert state["name"] == "Completed", state["message"]
        return self.artifacts(run_id, "markdown")[0]

    def artifacts(self, run_id, kind):
        found = self.api("artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [run_id]}}})
        return [artifact["data"] for artifact in found if artifact["type"] == kind]

    def automation(self, title):
        named = {"automations": {"name": {"any_": [f"{self.site.name}: {title}"]}}}
        (automation,) = self.api("automations/filter", named)
        return automation

    def hasten(self, title, seconds=10):
        """Shorten an automation's wait, by default to the least that Prefect allows."""
        automation = self.automation(title)
        update = {key: automation[key] for key in ("name", "tags", "trigger", "actions")}
        update["trigger"]["within"] = seconds
        self.api(f"automations/{automation['id']}", update, method="PUT")

    def emit(self, event, resource, **payload):
        """As a flow would."""
        sent = {"id": str(uuid4()), "occurred": self.clock.now().isoformat(), "event": event, "payload": payload}
        self.api("events", [sent | {"resource": {"prefect.resource.id": resource}}])

    def backdate(self, runs, by):
        """In Prefect's own database, as its API cannot move a run in time."""
        with psycopg.connect(self.site.database.url, dbname="odpredict_prefect") as connection:
            connection.execute(
                """update flow_run set expected_start_time = expected_start_time - %s,
                       next_scheduled_start_time = next_scheduled_start_time - %s where id = any (%s::uuid[])""",
                [by, by, runs],
            )

    def sql(self, query, *parameters):
        with self.site.database.connection() as connection:
            return connection.execute(query, parameters or None).fetchall()
