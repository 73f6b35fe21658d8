"""One real server and its workers serve all of these. The last test stops them."""

import shutil
import socket
import subprocess
import time
from datetime import UTC, datetime, timedelta
from zipfile import ZipFile

import psutil
import pytest
import requests

from odpredict.domain.clock import DAY
from odpredict.jobs.forecast import issue_forecast
from odpredict.runtime import postgres
from odpredict.runtime.local import processes
from odpredict.runtime.postgres.cluster import Cluster
from odpredict.runtime.prefect import alarms
from tests.runtime.running_site import ODPREDICT, RunningSite, eventually, free_port

FORECASTS = "select v::text from od_forecast_history v where issued_at >= %s and issued_at < %s order by 1"
WARM_UP_SECONDS = 28


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder = tmp_path_factory.mktemp("running") / "my site"
    try:
        running = RunningSite(folder)
        started = running.command("up", "--detach", "--port", running.port)
        assert started.returncode == 0, started.stderr
        yield running
        running.pager.shutdown()
    finally:
        processes.down(folder)


@pytest.fixture(scope="module")
def unserved(live):
    """A forecast run that no worker takes up. It is made early, so that the wait for it costs nothing."""
    live.hasten("skip stale forecast runs")
    return live.start("forecast", live.clock.start(live.issue - 1), queue="unserved")


@pytest.fixture(scope="module")
def hiccup(live):
    """A warning that the webhook turns away: Prefect's four tries at once, and the four of the first resend."""
    live.hasten("send an alarm again (1)")
    live.hasten("send an alarm again (2)")
    live.pager.hiccups = 8
    time.sleep(1)  # for the server to read the automations again
    live.emit(alarms.WARNING, f"{alarms.resource_id(live.site)}.warning.test", text="A hiccup at <!channel> & Co.")


@pytest.fixture(scope="module")
def coming(live):
    """A forecast run and its time. Other tests run while it waits."""
    due = live.clock.now() + timedelta(seconds=WARM_UP_SECONDS)
    return live.start("forecast", due, at=live.clock.label(live.issue - 9)), due


@pytest.fixture(scope="module")
def outage(live):
    """The night ends without a forecast. The server alone has to notice, while other tests run."""
    live.hasten("a forecast did not arrive", 3600)
    live.hasten("the day's first forecast did not arrive")
    live.hasten("an outage goes on")
    time.sleep(1)
    live.emit(alarms.LAST_ISSUED, alarms.resource_id(live.site), issued_at="last night")


def pretend_live(live, issue):
    issue_forecast(live.site, issue)
    live.sql("update odpredict_store.runs set mode = 'live' where issued_at = %s returning 1", live.clock.start(issue))


def test_up_deploys_every_flow_to_two_pools_in_the_sites_zone(live):
    flows = ("ingest-cards", "ingest-weather", "retrain", "forecast", "score", "maintenance", "backfill", "what-if")
    assert len(live.api("deployments/filter", {})) == len(flows)
    for flow in flows:
        deployment = live.deployment(flow)
        assert deployment["work_pool_name"] == ("Test 地铁-gpu" if flow == "retrain" else "Test 地铁-cpu")
        zones = [one["schedule"]["timezone"] for one in deployment["schedules"]]
        assert zones == ([] if flow in ("backfill", "what-if") else [live.clock.zone.key])


def test_the_server_takes_nothing_without_the_password_that_only_the_owner_can_read(live):
    url = live.logins["prefect_api_url"]
    run = f"{url}/deployments/{live.deployment('score')['id']}/create_flow_run"
    for address in (run, f"{url}/block_documents/filter"):
        assert requests.post(address, json={}).status_code == 401
        assert requests.post(address, json={}, auth=("admin", "guess")).status_code == 401
    password = live.logins["prefect_auth_string"].partition(":")[2].encode()
    files = [path for path in live.site.state_folder.rglob("*") if path.is_file() and "postgres" not in path.parts]
    assert {path.stat().st_mode & 0o777 for path in files if password in path.read_bytes()} == {0o600}


def test_up_serves_the_page_on_the_next_port_to_those_with_the_token(live):
    url, token = live.logins["dashboard_url"], live.logins["dashboard_token"]
    assert url == f"http://127.0.0.1:{int(live.port) + 1}"
    assert requests.get(f"{url}/api/v1/stations", timeout=30).status_code == 401
    assert requests.get(f"{url}/api/v1/stations", {"token": token}, timeout=30).json()["rows"]


def test_a_second_up_starts_nothing_more_even_among_many_automations(live):
    def blank(name, tags):
        trigger, actions = {"type": "event", "posture": "Reactive", "expect": ["none"]}, [{"type": "do-nothing"}]
        live.api("automations/", {"name": name, "tags": tags, "enabled": False, "trigger": trigger, "actions": actions})

    for number in range(200):
        blank(f"A neighbour's {number}", [])
    before, automations = set(live.state.processes()), live.api("automations/count")
    blank(f"{live.site.name}: a warning", live.deployment("score")["tags"])  # 0.1.0's twin, switched off by hand
    again = live.command("up", "--detach", "--port", live.port)
    assert "up already" in again.stderr
    assert set(live.state.processes()) == before
    assert live.api("automations/count") == automations
    assert live.automation("a warning")["enabled"]


def test_a_busy_port_is_named(make_site, command):
    make_site()
    with socket.create_server(("127.0.0.1", 0)) as busy:
        outcome = command("up", "--detach", "--port", busy.getsockname()[1])
    assert (outcome.status, "is in use" in outcome.err) == (1, True)


def test_after_an_outage_the_current_forecast_comes_first_and_the_missed_ones_follow(live, unserved, hiccup):
    clock, issue, inbox = live.clock, live.issue, live.site.folder / "inbox" / "counts"
    pretend_live(live, issue - 4)
    live.simulator.write("counts", inbox / "last-hour.csv", clock.start(issue - 1), clock.start(issue))
    (inbox / "broken.csv").write_text("this,is\nnot,counts\n")
    live.hasten("a forecast did not arrive")
    stale, current = live.start("forecast", clock.start(issue - 2)), live.start("forecast")

    assert live.ended(stale)["name"] == "Skipped"
    assert live.simulator.network.stations[0].name in live.completed(current)
    assert live.flow_run(stale)["name"] == f"forecast {clock.label(issue - 2)}"
    runs = live.sql(
        "select mode, reason from forecast_runs where issued_at > %s order by started_at", clock.start(issue - 4)
    )
    assert [mode for mode, _ in runs] == ["live", "backfill", "backfill", "backfill"]
    assert {reason for _, reason in runs} == {f"the card records of {live.today - DAY} are missing"}
    assert live.pager.pings == 1


def test_one_worker_completes_a_backfill_of_several_days_and_leaves_no_run_waiting(live, coming):
    first = live.today - 9 * DAY
    start, end = live.clock.first_issue(first + DAY) - 1, live.clock.first_issue(first + DAY) + 1
    form = {"start": live.clock.label(start), "end": live.clock.label(end)}
    summary = live.completed(live.start("backfill", **form))
    assert "2 issues written" in summary and "it first trained" in summary
    assert live.api("flow_runs/count", {"flow_runs": {"name": {"like_": f"backfill {form['start']} to"}}}) == 1


def test_a_backfill_through_the_api_gives_the_same_rows_twice_and_leaves_live_issues_alone(live):
    start, end = live.clock.start(live.issue - 7), live.clock.start(live.issue - 3)
    if not live.sql("select from forecast_runs where issued_at = %s", live.clock.start(live.issue - 4)):
        pretend_live(live, live.issue - 4)
    live_runs = "select * from forecast_runs where mode = 'live' order by 1"
    before, form = live.sql(live_runs), {"start": f"{start:%Y-%m-%dT%H:%M}", "end": f"{end:%Y-%m-%d %H:%M}"}

    run = live.start("backfill", **form)
    assert "3 issues written" in live.completed(run)
    assert live.artifacts(run, "progress") == [100]
    first = live.sql(FORECASTS, start, end)
    assert "3 issues written" in live.completed(live.start("backfill", **form))
    assert first and live.sql(FORECASTS, start, end) == first
    assert live.sql(live_runs) == before


def test_a_coming_forecast_warms_up_and_then_waits_for_its_time(live, coming):
    run, due = coming
    live.completed(run)
    steps = live.api("task_runs/filter", {"flow_runs": {"id": {"any_": [run]}}})
    began = {step["name"]: datetime.fromisoformat(step["start_time"]) for step in steps if step["start_time"]}
    assert began["warm up"] < due <= began["issue the forecast"]


def test_a_typo_in_a_form_is_refused_without_an_alarm_and_the_next_real_failure_sends_one(live):
    backwards = live.start("backfill", start=str(live.today - DAY), end=str(live.today - 2 * DAY))
    no_time = live.start("retrain", until="last Tusday")
    for run, words in ((backwards, "reversed"), (no_time, "Tusday")):
        state = live.ended(run)
        assert (state["type"], state["name"], words in state["message"]) == ("FAILED", "Refused", True)

    body = {
        "parameters": {"start": "2024-03-04", "end": "2024-03-05"},
        "job_variables": {"env": {"ODPREDICT_SITE_ID": "x"}},
    }
    misdirected = live.api(f"deployments/{live.deployment('backfill')['id']}/create_flow_run", body)["id"]
    assert "for another site" in live.ended(misdirected)["message"]
    (message,) = eventually(lambda: live.pager.about("backfill"))
    assert message["text"].startswith("odpredict Test 地铁: backfill") and "for another site" in message["text"]
    assert live.pager.about("retrain") == []


def test_the_what_if_form_takes_events_as_rows_and_refuses_an_unknown_line(live):
    tomorrow, line = live.today + DAY, live.simulator.network.lines[0]
    closure = {"start": str(tomorrow), "end": str(tomorrow), "line": line}
    works = live.start("what-if", name="works", events=[closure])
    typo = live.start("what-if", name="typo", events=f"start,end,kind,line\n{tomorrow},{tomorrow},closed,Mauve")
    assert "buses an hour" in live.completed(works)
    assert (live.ended(typo)["name"], "Mauve" in live.ended(typo)["message"]) == ("Refused", True)


def test_an_alarm_that_the_webhook_turns_away_is_sent_again_and_is_no_slack_markup(live, hiccup):
    (message,) = eventually(lambda: live.pager.about("hiccup"))
    assert message["text"].startswith("odpredict Test 地铁: A hiccup at &lt;!channel&gt; &amp; Co. (Delayed from ")


def test_a_forecast_that_does_not_arrive_is_urgent(live):
    if not live.pager.pings:
        live.hasten("a forecast did not arrive")
        live.completed(live.start("forecast"))
    (message,) = eventually(lambda: live.pager.about("No forecast has arrived"))
    assert message["text"].startswith("URGENT") and live.clock.label(live.issue) in message["text"]


def test_a_run_that_is_taken_up_and_never_begun_is_ended_and_urgent(live, outage):
    live.hasten("end runs that never began")
    time.sleep(1)
    stuck = live.start("forecast", live.clock.now() + DAY, queue="unserved")
    for name in ("Pending", "Submitting"):
        live.api(f"flow_runs/{stuck}/set_state", {"state": {"type": "PENDING", "name": name}, "force": True})
    assert live.ended(stuck)["name"] == "Crashed"
    live.hasten("end runs that never began", 900)
    (message,) = eventually(lambda: live.pager.about("never began it"))
    assert message["text"].startswith("URGENT")


def test_the_nightly_run_fails_without_its_records_and_tells_what_else_lies_in_the_inbox(live):
    night, inbox = live.today - DAY, live.site.folder / "inbox"
    bad = {
        "counts/broken.csv": "this,is\nnot,counts\n",
        "od/empty.csv": "",
        "od/cut.csv": "a,b,c\n1,",
        "stray.csv": "a",
    }
    for name, text in bad.items():
        if not (inbox / name).exists():  # a forecast run may have refused it already
            (inbox / name).write_text(text)
    run = live.start("ingest-cards", wait_minutes=0.01)
    waited = live.ended(run)
    assert (waited["name"], f"records of {night} had not arrived" in waited["message"]) == ("Failed", True)
    (summary,) = live.artifacts(run, "markdown")
    for words in ("| broken.csv | counts | refused |", "empty.csv is empty", "cut.csv ends in", "stray.csv is in no"):
        assert words in summary
    assert ("| last-hour.csv | counts | loaded |" in summary) == (inbox / "counts" / "last-hour.csv").exists()
    (message,) = eventually(lambda: live.pager.about("had not arrived"))
    assert "The first is broken.csv" in message["text"]
    assert live.sql("select count(*) > 0 from station_outlook") == [(True,)]

    for name in bad:
        (inbox / name).unlink()
    live.simulator.write("od", inbox / "od" / "night.csv", night)
    summary = live.completed(live.start("ingest-cards", wait_minutes=0.01))
    assert f"records of {night} are in" in summary and "night.csv" in summary


def test_the_server_ends_forecast_runs_that_pile_up_without_a_worker(live, unserved):
    assert live.ended(unserved)["name"] == "Skipped"


def test_the_nightly_flows_score_warn_tidy_and_back_up(live, unserved):
    live.ended(unserved)
    live.backdate([unserved], 20 * DAY)
    live.simulator.write("weather", live.site.folder / "inbox" / "weather" / "today.csv", live.today - DAY)
    (live.site.folder / "inbox" / "weather" / "wrong.csv").write_text("this,is\nno,weather\n")
    weather, runs = live.start("ingest-weather"), {flow: live.start(flow) for flow in ("score", "maintenance")}
    summaries = {flow: live.completed(run) for flow, run in runs.items()}
    assert "Days scored" in summaries["score"]
    assert (live.ended(weather)["name"], "The first is wrong.csv" in live.ended(weather)["message"]) == ("Failed", True)
    assert "| today.csv | weather | loaded |" in live.artifacts(weather, "markdown")[0]
    assert live.api("flow_runs/count", {"flow_runs": {"id": {"any_": [unserved]}}}) == 0
    assert "| flow runs | 1 |" in summaries["maintenance"]
    eventually(lambda: live.pager.about("The last forecast is degraded") or live.pager.about("No forecast has been"))
    (backup,) = (live.site.folder / "backups").iterdir()
    assert ZipFile(backup).testzip() is None


def test_an_outage_is_told_again_while_it_lasts_and_its_end_too(live, outage):
    (first,) = eventually(lambda: live.pager.about("No forecast has arrived since that of last night"))
    eventually(lambda: len(live.pager.about("still missing")) >= 2)
    assert all(one["text"].startswith("URGENT") for one in (first, *live.pager.about("still missing")))

    live.emit(alarms.ISSUED, alarms.resource_id(live.site), issued_at="this morning")
    eventually(lambda: live.pager.about("All clear: the forecast of this morning"))
    for _ in range(3):  # forecasts go on arriving; one alone may fall between a repeat and the next wait
        time.sleep(2)
        live.emit(alarms.ISSUED, alarms.resource_id(live.site), issued_at="later")
    live.pager.messages.clear()


def test_a_run_goes_on_through_a_restart_of_postgresql(live):
    day = live.today - 6 * DAY
    first, waiting = live.clock.first_issue(day), "select from pg_locks where locktype = 'advisory' and not granted"
    with live.site.database.connection() as blocker:
        blocker.execute("select pg_advisory_lock(hashtextextended(%s, 0))", [f"issue {first + 2}"])
        run = live.start("backfill", start=str(day), end=f"{live.clock.start(first + 5):%Y-%m-%d %H:%M}")
        eventually(lambda: live.sql(waiting))
        postgres.stop(live.site.folder)  # `up` starts it again
    eventually(Cluster(live.site.folder).running_url)
    assert "5 issues written" in live.completed(run)


def test_a_worker_that_dies_is_started_again_and_clears_up_after_the_outage(live):
    live.hasten("end runs whose worker died")
    run = live.start("ingest-cards", due=live.clock.now(), wait_minutes=0)
    with live.site.database.exclusively(f"outlook {live.issue}"):
        eventually(lambda: live.flow_run(run)["state_type"] == "RUNNING")
        eventually(lambda: live.sql("select from pg_locks where locktype = 'advisory' and not granted"))
        killed = set(live.state.processes("worker"))
        for process in killed:
            process.suspend()
        coming = {"deployments": {"id": {"any_": [live.deployment("forecast")["id"]]}}}
        piled_up = [one["id"] for one in live.api("flow_runs/filter", coming) if one["auto_scheduled"]]
        live.backdate(piled_up, DAY)
        for process in killed:
            process.kill()
    assert live.ended(run)["name"] == "Crashed"
    assert {(live.ended(one)["name"], live.flow_run(one)["run_count"]) for one in piled_up} == {("Skipped", 0)}
    assert set(live.state.processes("worker")) - killed
    assert live.command("deploy").returncode == 0  # which restores the automations


def test_the_backfill_form_in_the_real_ui_leads_to_rows(live):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    day, deployment = live.today - 4 * DAY, live.deployment("backfill")["id"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(timezone_id="America/Los_Angeles")
        page.route("**/*", lambda route: route.continue_() if route.request.url.startswith(live.url) else route.abort())
        page.goto(live.url)
        page.locator("input[type=password]").fill(live.logins["prefect_auth_string"], timeout=60_000)
        page.keyboard.press("Enter")
        page.wait_for_url("**/dashboard*")
        page.goto(f"{live.url}/deployments/deployment/{deployment}/run")
        expect(page.get_by_text("in the site's local time")).to_be_visible(timeout=60_000)
        page.get_by_label("start", exact=True).fill(str(day))
        page.get_by_label("end", exact=True).fill(str(day + DAY))
        with page.expect_response("**/create_flow_run") as created:
            page.get_by_role("button", name="Submit").click()
        run = created.value.json()["id"]
        browser.close()
    live.completed(run)
    start, end = live.clock.parse(day), live.clock.parse(day + DAY)
    issues = (
        "select min(issued_at), count(distinct issued_at) from od_forecast_history where issued_at between %s and %s"
    )
    assert live.sql(issues, start - timedelta(hours=3), end + timedelta(hours=3)) == [(start, 24)]


def test_another_site_shares_the_server_unless_it_has_the_same_name_and_has_its_own_webhook(live, make_site):
    def deploy(name):
        other = make_site(f'name = "{name}"\n[operations]\nnotify = "webhook/theirs"')
        urls = live.remote_environment | {"ODPREDICT_DATABASE_URL": other.database.url}
        return other, live.command("deploy", folder=other.folder, **urls)

    kind = live.api("block_types/slug/webhook", method="GET")["id"]
    schema = live.api("block_schemas/filter", {"block_schemas": {"block_type_id": {"any_": [kind]}}})[0]["id"]
    data = {"url": live.pager.url, "headers": {"X-Key": "their key"}}
    live.api("block_documents/", {"name": "theirs", "block_type_id": kind, "block_schema_id": schema, "data": data})

    assert "Another site is deployed" in deploy(live.site.name)[1].stderr
    second, deployed = deploy("second")
    assert "forecast/second" in deployed.stdout, deployed.stderr

    def warned():  # again and again, as the server takes a moment to load a new automation
        live.emit(alarms.WARNING, f"{alarms.resource_id(second)}.warning.test", text="Theirs.")
        return live.pager.about("Theirs")

    messages = eventually(warned, every=3)
    assert all(message == {"text": "odpredict second: Theirs.", "key": "their key"} for message in messages)


def test_a_night_that_the_calendar_extends_gets_one_run_for_each_extra_forecast(live, make_site, load):
    hours_behind = (datetime.now(UTC).hour - 20 + 12) % 24 - 12  # so that it is evening there
    hours = 'interval_minutes = 60\nservice_start = "06:00"\nservice_end = "23:00"'
    late = make_site(f'name = "late"\n{hours}', f"Etc/GMT{hours_behind:+}")
    today = late.clock.now().date()
    load(late, "calendar", f"date,service_end\n{today},01:00\n")
    for _ in range(2):
        urls = live.remote_environment | {"ODPREDICT_DATABASE_URL": late.database.url}
        assert live.command("deploy", folder=late.folder, **urls).returncode == 0
    runs = live.api(
        "flow_runs/filter", {"deployments": {"name": {"any_": ["late"]}}, "sort": "EXPECTED_START_TIME_ASC"}
    )
    extra = [datetime.fromisoformat(run["expected_start_time"]) for run in runs if not run["auto_scheduled"]]
    assert [f"{due.astimezone(late.clock.zone):%F %R}" for due in extra] == [f"{today} 23:00", f"{today + DAY} 00:00"]


def test_two_workers_that_share_only_the_urls_complete_one_backfill_while_a_third_retrains(live, tmp_path):
    first = live.today - 3 * DAY
    settings = live.site.folder / "odpredict.toml"
    settings.write_text(settings.read_text().replace('["profile"]', '["residual"]\nmax_minutes = 0.03'))
    assert live.command("deploy").returncode == 0
    port = free_port()
    given = {"ODPREDICT_DATABASE_URL": live.site.database.url, "PREFECT_WORKER_WEBSERVER_PORT": str(port)}
    environment = live.environment | live.remote_environment | given
    second = subprocess.Popen([*ODPREDICT, "worker", "cpu", "--with-healthcheck"], cwd=tmp_path, env=environment)
    try:
        workers = "work_pools/Test 地铁-cpu/workers/filter"
        eventually(lambda: any(f"{second.pid} backfill" in one["name"] for one in live.api(workers, {})))
        assert requests.get(f"http://127.0.0.2:{port}/health").ok  # not only on 127.0.0.1, as Kubernetes needs
        # Whoever takes the first day is held up in it, so the rest falls to the other.
        with live.site.database.exclusively(f"issue {live.clock.first_issue(first)}"):
            backfill, retrain = (
                live.start("backfill", start=str(first), end=str(first + 2 * DAY)),
                live.start("retrain"),
            )
            second_day = live.clock.parse(first + DAY), live.clock.parse(first + 2 * DAY)
            done = "select count(finished_at) from forecast_runs where issued_at >= %s and issued_at < %s"
            eventually(lambda: live.sql(done, *second_day) == [(24,)])
        assert "48 issues written" in live.completed(backfill)
        table = live.completed(retrain)
        assert all(words in table for words in ("| residual |", "| target |", "| profile |"))
        assert live.artifacts(retrain, "progress") == [100]
        runs = live.api("flow_runs/filter", {"flow_runs": {"name": {"like_": f"backfill {first} to"}}})
        assert len({run["labels"]["prefect.worker.name"] for run in runs}) == 2
    finally:
        second.terminate()
        second.wait()


def test_down_leaves_no_process_and_no_secret_behind(live):
    secrets = (
        Cluster(live.site.folder).password_file.read_text(),
        "secret-token",
        live.logins["prefect_auth_string"][6:],
        live.logins["dashboard_token"],
    )
    published = str([live.api(f"{what}/filter", {}) for what in ("deployments", "work_pools", "flow_runs", "logs")])
    published += str(live.api("automations/filter", {"sort": "NAME_DESC"}))
    with live.site.database.connection() as blocker:
        blocker.execute("select pg_advisory_lock(hashtextextended('training', 0))")
        run = live.start("retrain")
        eventually(lambda: live.flow_run(run)["state_type"] == "RUNNING")
        roots = [*live.state.processes("supervisor"), psutil.Process(int(Cluster(live.site.folder).postmaster()[0]))]
        family = [*roots, *(child for root in roots for child in root.children(recursive=True))]
        assert live.command("down").returncode == 0
    assert [one for one in family if one.is_running() and one.status() != psutil.STATUS_ZOMBIE] == []
    logs = "".join(log.read_text() for log in live.site.state_folder.rglob("*.log"))
    assert len(live.pager.about("still missing")) <= 1  # one may have been on its way when the outage ended
    assert not any(secret in logs + published for secret in secrets)
    assert not (live.site.folder.parent / "home" / ".prefect").exists()
