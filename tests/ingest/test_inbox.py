"""An inbox over the years: moved, full of old files, elsewhere, and with files that cannot be loaded."""

import os
import shutil
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from threading import Timer

import fsspec
import pytest

from odpredict.ingest import arrivals, inbox, loading
from odpredict.ingest.arrivals import LocalInbox, open_inbox
from odpredict.ingest.inbox import load_inbox
from odpredict.ingest.inbox_review import Cause, review_inbox
from odpredict.remote import RemoteFailed, connected
from odpredict.site import KINDS
from odpredict.store.inbox import read_pasts

LONG_AGO = time.time() - 86_400


def counts(entries, station="A"):
    return f"interval_start,interval_end,station,entries\n2024-03-04 08:00,2024-03-04 08:15,{station},{entries}\n"


def deliver(agency, number, folder="counts", entries=None):
    path = agency.write(counts(entries or number), f"inbox/{folder}/{number:03}.csv")
    os.utime(path, (LONG_AGO + number,) * 2)
    return path


def names(reports):
    return [report.name for report in reports]


def listed_by_a_forecast(agency):
    with agency.site.database.connection() as connection, open_inbox(agency.site) as opened:
        return sorted(each.path for each in opened.arrivals("counts", read_pasts(connection)["counts"]))


def review(agency, kinds=KINDS, hours=24):
    return review_inbox(agency.site, kinds, datetime.now(UTC) - timedelta(hours=hours))


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr(inbox, "WATCHED_FILES", 2)
    monkeypatch.setattr(inbox, "LIVE_FILES", 2)


@pytest.mark.parametrize("copy", [shutil.copy2, shutil.copy], ids=["with its times", "with new times"])
def test_a_moved_site_loads_only_the_new_file(agency, short_memory, tmp_path, monkeypatch, copy):
    for number in range(1, 7):
        deliver(agency, number)
    load_inbox(agency.site)
    shutil.copytree(agency.site.folder, tmp_path / "moved", copy_function=copy)
    agency.site = replace(agency.site, folder=tmp_path / "moved")
    agency.write(counts(7), "inbox/counts/007.csv")
    opened, checksum_of = [], loading.checksum_of
    monkeypatch.setattr(loading, "checksum_of", lambda path, kind: opened.append(path.name) or checksum_of(path, kind))
    assert names(load_inbox(agency.site, live=True)) == ["007.csv"]
    assert set(opened) <= {"005.csv", "006.csv", "007.csv"}
    assert set(names(load_inbox(agency.site))) <= {"007.csv"}
    assert (agency.totals[0], load_inbox(agency.site)) == (7, [])


def test_a_forecast_watches_the_newest_files_and_the_night_all(agency, short_memory):
    for number in range(1, 9):
        deliver(agency, number)
        assert len(load_inbox(agency.site, live=True)) == 1
    assert listed_by_a_forecast(agency) == ["005.csv", "006.csv", "007.csv", "008.csv"]
    agency.write(counts(100), "inbox/counts/001.csv")
    agency.write(counts(800), "inbox/counts/008.csv")
    assert names(load_inbox(agency.site, live=True)) == ["008.csv"]
    assert names(load_inbox(agency.site)) == ["001.csv"]


def test_a_new_file_with_an_old_time_and_name_is_found(agency, short_memory):
    for number in range(2, 7):
        deliver(agency, number)
    load_inbox(agency.site)
    deliver(agency, 1)
    assert names(load_inbox(agency.site, live=True)) == ["001.csv"]


def test_a_forecast_takes_the_newest_of_a_backlog(agency, short_memory):
    for number in range(1, 6):
        deliver(agency, number)
    assert names(load_inbox(agency.site, live=True)) == ["004.csv", "005.csv"]
    assert names(load_inbox(agency.site)) == [f"00{number}.csv" for number in range(1, 6)]
    assert (agency.totals[0], load_inbox(agency.site)) == (5, [])


def test_a_forecast_passes_over_an_old_folder_until_a_name_in_it_changes(agency, short_memory, monkeypatch):
    root = agency.site.folder / "inbox/counts"
    for number in range(1, 7):
        (root / f"march/{number // 2}").mkdir(parents=True, exist_ok=True)
        deliver(agency, number, f"counts/march/{number // 2}")
    for folder in (root / "march", *root.glob("march/*")):
        os.utime(folder, (LONG_AGO,) * 2)
    load_inbox(agency.site)
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or listdir(path))
    assert listed_by_a_forecast(agency) == ["march/2/005.csv", "march/3/006.csv"]
    assert sorted(listed) == [f"{root}/{below}" for below in ("", "march/", "march/2/", "march/3/")]
    deliver(agency, 7, "counts/march/0")
    assert names(load_inbox(agency.site, live=True)) == ["007.csv"]


def test_a_forecast_that_starts_early_takes_what_has_come_by_its_time(agency):
    Timer(0.1, deliver, (agency, 1)).start()
    assert names(load_inbox(agency.site, live=True, at=time.time() + 1)) == ["001.csv"]


def forecast_that_starts_early(agency, monkeypatch, meanwhile, folder_time):
    """Returns what it loads, and whether it read the folder's names after its wait. `meanwhile` ends that wait."""
    monkeypatch.setattr(arrivals, "MANY_NAMES", 3)
    monkeypatch.setattr(arrivals, "LOOK_AHEAD_EVERY_SECONDS", 0.05)
    folder, listed, listdir, list_ahead = agency.site.folder / "inbox/counts", [], os.listdir, LocalInbox.list_ahead
    for number in range(1, 7):
        deliver(agency, number)
    load_inbox(agency.site)
    deliver(agency, 7)
    os.utime(folder, (folder_time,) * 2)

    def wait(self, pasts, _):
        list_ahead(self, pasts, time.time() + 0.2)
        meanwhile(folder)
        monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or listdir(path))

    monkeypatch.setattr(LocalInbox, "list_ahead", wait)
    return names(load_inbox(agency.site, live=True)), f"{folder}/" in listed


def test_a_forecast_reads_a_crowded_folder_before_its_time_and_still_sees_a_file_grow(
    agency, short_memory, monkeypatch
):
    def grow(folder):
        with (folder / "006.csv").open("a") as file:
            file.write("2024-03-04 08:00,2024-03-04 08:15,B,5\n")

    assert forecast_that_starts_early(agency, monkeypatch, grow, LONG_AGO + 7) == (["007.csv", "006.csv"], False)


@pytest.mark.parametrize("folder_times", ["exact", "coarse", "frozen"])
def test_a_file_that_arrives_at_the_last_moment_is_not_missed(agency, short_memory, monkeypatch, folder_times):
    def arrive(folder):
        before = folder.stat().st_mtime_ns
        deliver(agency, 8)
        if folder_times != "exact":
            os.utime(folder, ns=(before, before))

    changed = {"exact": LONG_AGO + 7, "coarse": time.time() + 600, "frozen": 0}[folder_times]  # coarse: still recent
    assert forecast_that_starts_early(agency, monkeypatch, arrive, changed) == (["007.csv", "008.csv"], True)


@pytest.mark.parametrize("live", [True, False])
def test_an_old_file_wins_when_it_is_delivered_again_but_not_when_it_is_renamed(agency, live):
    first, _ = deliver(agency, 1), deliver(agency, 2)
    load_inbox(agency.site)
    first = first.rename(first.with_name("renamed.csv"))
    load_inbox(agency.site, live=live)
    assert agency.totals[0] == 2
    load_inbox(agency.site)
    first.write_text(first.read_text())
    load_inbox(agency.site, live=live)
    assert agency.totals[0] == 1


def test_retrying_an_old_files_rejected_rows_does_not_undo_its_correction(agency):
    old = agency.write(counts(1) + counts(10, "D").partition("\n")[2], "inbox/counts/old.csv")
    os.utime(old, (LONG_AGO,) * 2)
    deliver(agency, 2)
    load_inbox(agency.site)
    agency.write("station_id,name\nD,West\n", "inbox/stations/new.csv")
    load_inbox(agency.site)
    assert agency.totals[0] == 12


def test_the_review_tells_what_forecasts_loaded_and_refused(agency):
    deliver(agency, 1)
    load_inbox(agency.site)
    deliver(agency, 2)
    bad = agency.write("<html>502 Bad Gateway</html>", "inbox/counts/bad.csv")
    load_inbox(agency.site, live=True)
    assert load_inbox(agency.site) == []
    found = review(agency)
    assert (names(found.loaded_by_forecasts), names(found.refused), found.passed_over) == (["002.csv"], ["bad.csv"], [])
    assert found.refused[0].notes
    assert review(agency, ["weather"]).refused == review(agency, hours=-1).refused == []
    bad.unlink()
    assert review(agency).refused == []


def test_the_review_names_empty_cut_and_misplaced_files(agency):
    agency.write("", "inbox/taps/empty.csv")
    agency.write(counts(1)[:-8], "inbox/counts/cut.csv")
    agency.write(counts(2), "inbox/loose.csv")
    (agency.site.folder / "inbox/count").mkdir()
    agency.write(counts(3), "inbox/count/typo.csv")
    assert load_inbox(agency.site) == []
    agency.write(counts(4), "inbox/counts/just-come.csv")
    assert dict(review(agency).passed_over) == {
        "taps/empty.csv": Cause.EMPTY,
        "counts/cut.csv": Cause.CUT,
        "loose.csv": Cause.MISPLACED,
        "count/typo.csv": Cause.MISPLACED,
    }
    assert list(map(str, review(agency, ["taps"]).passed_over)) == ["taps/empty.csv is empty."]
    shutil.rmtree(agency.site.folder / "inbox")
    assert dict(review(agency).passed_over) == {"inbox": Cause.NO_INBOX}


def upload(url, path, text):
    with connected(url) as remote:
        remote.files.makedirs(f"{remote.path}/{path}".rpartition("/")[0], exist_ok=True)
        remote.files.pipe_file(f"{remote.path}/{path}", text.encode())


@pytest.fixture
def remote_agency(make_agency):
    return lambda url: make_agency(f'[ingest]\nsettle_seconds = 0\ninbox = "{url}"')


def test_a_remote_inbox_loads_each_file_once_and_again_when_it_changes(remote_agency, remote_url):
    agency = remote_agency(remote_url)
    assert load_inbox(agency.site, live=True) == []
    for path, text in {"counts/März 4.csv": counts(5), "counts/b.csv.part": counts(6), "taps/e.csv": ""}.items():
        upload(remote_url, path, text)
    upload(remote_url, "elsewhere/c.csv", counts(7))
    assert [names(load_inbox(agency.site, live=live)) for live in (True, True, False)] == [["März 4.csv"], [], []]
    upload(remote_url, "counts/März 4.csv", counts(55))
    assert (len(load_inbox(agency.site, live=True)), agency.totals[0]) == (1, 55)
    assert dict(review(agency).passed_over) == {"taps/e.csv": Cause.EMPTY, "elsewhere/c.csv": Cause.MISPLACED}


def test_a_remote_listing_skips_old_days_unless_nothing_is_new(remote_agency, remote_url, short_memory):
    agency = remote_agency(remote_url)
    for day in range(3, 7):
        upload(remote_url, f"counts/day-{day}/a.csv", counts(day))
    load_inbox(agency.site)
    upload(remote_url, "counts/day-1/late.csv", counts(1))
    assert listed_by_a_forecast(agency) == ["day-5/a.csv", "day-6/a.csv"]
    assert names(load_inbox(agency.site, live=True)) == ["late.csv"]


def test_a_wrong_password_is_named_and_not_repeated(remote_agency, sftp_url):
    agency = remote_agency(sftp_url)
    fsspec.config.conf["sftp"]["password"] = "mistyped"
    with pytest.raises(RemoteFailed, match="Authentication") as failure:
        load_inbox(agency.site)
    assert "mistyped" not in str(failure.value)


def test_an_sftp_server_must_have_its_known_key(sftp_url, sftp_server, tmp_path):
    import asyncssh

    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{sftp_server.port} {sftp_server.public_key}")
    upload(sftp_url, "a.csv", "")
    (tmp_path / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{sftp_server.port} {other}")
    with pytest.raises(RemoteFailed, match="is not the one in"):
        upload(sftp_url, "a.csv", "")
