import logging
import signal
import stat
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import psycopg
import pytest

from odpredict.jobs.backup import nightly_backup
from odpredict.output import draft_folder
from odpredict.remote import connected
from odpredict.serve.health import concerns
from odpredict.site import Site
from odpredict.store import readers

STATIONS = "station_id,name\nA,北站\nB,O'Hare \\.\n"


@pytest.fixture
def contents(query):
    def read(site):
        views = query(site, "select viewname from pg_views where schemaname = 'odpredict'")
        return {view: sorted(query(site, f"select v::text from {view} v")) for (view,) in views}

    return read


def test_a_backup_restored_into_an_empty_folder_is_the_same_site_and_goes_on(
    simulated_site, command, contents, new_database, monkeypatch, tmp_path
):
    site, _ = simulated_site(days=9)
    command("forecast", "--at", "2024-03-12T08:00")
    assert command("backup", tmp_path / "saved.zip").status == 0
    assert stat.S_IMODE((tmp_path / "saved.zip").stat().st_mode) == 0o600
    monkeypatch.setenv("ODPREDICT_DATABASE_URL", new_database())
    monkeypatch.setenv("ODPREDICT_SITE", str(tmp_path / "elsewhere"))
    assert command("restore", tmp_path / "saved.zip").status == 0
    assert contents(site)["od_forecast"]
    assert contents(Site.load()) == contents(site)
    assert command("forecast", "--at", "2024-03-12T09:00").status == 0
    assert command("sql", "select count(*) from forecast_runs").out.split() == ["count", "2"]


def taps_of(day):
    trip = "{0},2024-03-0{1} 08:00,A,entry\n{0},2024-03-0{1} 08:20,B,exit\n"
    return "card,time,station,direction\n" + "".join(trip.format(card, day) for card in range(3))


@pytest.mark.parametrize("key", ["the same", "none", "another"])
def test_a_restored_site_loads_the_next_nights_taps(
    make_site, load, command, query, new_database, monkeypatch, tmp_path, key
):
    site = make_site()
    load(site, "stations", STATIONS)
    load(site, "taps", taps_of(4))
    command("backup", tmp_path / "saved.zip")
    secret = (site.state_folder / "card-key").read_text().strip()
    with ZipFile(tmp_path / "saved.zip") as archive:
        assert not any(secret.encode() in archive.read(name) for name in archive.namelist())
    monkeypatch.setenv("ODPREDICT_DATABASE_URL", new_database())
    monkeypatch.setenv("ODPREDICT_SITE", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("ODPREDICT_CARD_KEY", {"the same": secret, "none": "", "another": "a new one"}[key])
    said = command("restore", tmp_path / "saved.zip").err
    assert ("the taps of 2024-03-04 to 2024-03-04 cannot be paired" in said) == (key != "the same")
    load(restored := Site.load(), "taps", taps_of(5))
    assert query(restored, "select trips from od_actual") == [(3,), (3,)]


def test_a_restore_over_newer_data_can_be_undone(make_site, load, command, contents, tmp_path):
    site = make_site()
    load(site, "stations", STATIONS)
    command("backup", tmp_path / "saved.zip")
    earlier = contents(site)
    load(site, "stations", "station_id,name\nC,Later\n")
    later = contents(site)
    assert command("restore", tmp_path / "saved.zip").status == 0
    assert contents(site) == earlier != later
    (safety_copy,) = site.state_folder.glob("before-restore-*.zip")
    assert command("restore", safety_copy).status == 0
    assert contents(site) == later


@pytest.mark.parametrize("damage", [lambda whole: whole[:-500], lambda whole: whole[:-900] + bytes(8) + whole[-892:]])
def test_a_damaged_backup_changes_nothing(make_site, load, command, contents, tmp_path, damage):
    site, file = make_site(), tmp_path / "saved.zip"
    command("backup", file)
    load(site, "stations", STATIONS)
    before = contents(site)
    file.write_bytes(damage(file.read_bytes()))
    assert command("restore", file).status == 1
    assert contents(site) == before


def test_another_sites_backup_and_other_intervals_are_refused(make_site, load, command, tmp_path):
    make_site("interval_minutes = 30")
    command("backup", tmp_path / "saved.zip")
    other = make_site("interval_minutes = 10")
    assert "30-minute intervals" in command("restore", tmp_path / "saved.zip").err
    load(other, "stations", STATIONS)
    assert "holds data of its own" in command("restore", tmp_path / "saved.zip").err


def test_a_backup_overwrites_nothing_but_a_backup(make_site, command):
    settings = make_site().folder / "odpredict.toml"
    assert "is not a backup" in command("backup", settings).err
    assert "[network]" in settings.read_text()


def test_nightly_backups_keep_the_newest_and_leave_other_files(make_site, query):
    site = make_site('[operations]\nbackup_folder = "kept"\nmin_free_gb = 0\n[retention]\nbackups = 2')
    assert concerns(site) == []
    query(site, "update odpredict_store.migrations set applied_at = now() - interval '2 days'")
    assert "No backup was made" in concerns(site)[0]
    today = Path(nightly_backup(site))
    stem = today.name.removesuffix(".zip")[: -len("2024-03-04")]
    for name in (f"{stem}2024-03-04.zip", f"{stem}2024-03-05.zip", "by-hand.zip"):
        (today.parent / name).touch()
    nightly_backup(site)
    assert {path.name for path in today.parent.iterdir()} == {today.name, f"{stem}2024-03-05.zip", "by-hand.zip"}
    assert concerns(site) == []


def test_a_full_disk_needs_attention(make_site):
    assert "of disk is free" in concerns(make_site("[operations]\nmin_free_gb = 1e9"))[0]


def test_nightly_backups_go_to_a_url_and_a_site_is_made_from_one(
    remote_url, make_site, load, command, contents, new_database, monkeypatch, tmp_path
):
    site = make_site(f'[operations]\nbackup_folder = "{remote_url}/"\n[retention]\nbackups = 2')
    load(site, "stations", STATIONS)
    today = nightly_backup(site).removeprefix(f"{remote_url}/")
    stem = today[: -len("2024-03-04.zip")]
    with connected(remote_url) as remote:
        for name in (f"{stem}2024-03-04.zip", f"{stem}2024-03-05.zip", f".{stem}2024-03-06.zip.part", "notes.txt"):
            remote.files.pipe_file(f"{remote.path}/{name}", b"older")
        nightly_backup(site)
        kept = {Path(path).name for path in remote.files.ls(remote.path, detail=False)}
    assert kept == {today, f"{stem}2024-03-05.zip", "notes.txt"}
    assert {path.name for path in site.folder.iterdir()} == {".odpredict", "inbox", "odpredict.toml"}
    assert "is not a backup" in command("backup", f"{remote_url}/notes.txt").err
    monkeypatch.setenv("ODPREDICT_DATABASE_URL", new_database())
    monkeypatch.setenv("ODPREDICT_SITE", str(tmp_path / "elsewhere"))
    assert "FileNotFoundError" in command("restore", f"{remote_url}/none.zip").err
    assert command("restore", f"{remote_url}/{today}").status == 0
    assert contents(Site.load()) == contents(site)


def test_a_backup_by_sftp_is_private_and_its_url_holds_no_password(make_site, command, sftp_url, sftp_server):
    make_site()
    assert command("backup", f"{sftp_url}/private.zip").status == 0
    assert [stat.S_IMODE(path.stat().st_mode) for path in sftp_server.root.glob("*/private.zip")] == [0o600]
    refusal = command("backup", sftp_url.replace("@", ":typed-in@") + "/other.zip").err
    assert "holds a password" in refusal and "typed-in" not in refusal


KILLED_IN_A_BACKUP = """
import os, signal, sys
from odpredict.jobs.backup import back_up
from odpredict.site import Site
os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
back_up(Site.load(), sys.argv[1])
"""


def test_the_next_backup_removes_a_killed_ones_draft_and_no_running_ones(make_site, command, tmp_path):
    make_site()
    with draft_folder(tmp_path) as running:
        (running / "other.zip").touch()
        killed = subprocess.run([sys.executable, "-c", KILLED_IN_A_BACKUP, tmp_path / "killed.zip"])
        assert killed.returncode == -signal.SIGKILL and list(tmp_path.glob(".*/killed.zip"))
        assert command("backup", tmp_path / "saved.zip").status == 0
        assert set(tmp_path.iterdir()) == {running, tmp_path / "saved.zip"}


def test_a_restore_names_the_reader_that_it_waits_for(make_site, command, tmp_path, monkeypatch, caplog):
    make_site()
    command("backup", tmp_path / "saved.zip")
    monkeypatch.setattr(readers, "TRY_MILLISECONDS", 50)
    with psycopg.connect(command("analyst").out.strip(), application_name="Tableau") as reader:
        reader.execute("select * from stations")
        session = f"PID {reader.info.backend_pid} (Tableau)"
        with monkeypatch.context() as impatient:
            impatient.setattr(readers, "PATIENCE_SECONDS", 0)
            assert f"{session}. Nothing was changed" in command("restore", tmp_path / "saved.zip").err
        monkeypatch.setattr(logging.getLogger(readers.__name__), "filters", [lambda _: reader.commit() or True])
        assert command("restore", tmp_path / "saved.zip").status == 0
    assert session in caplog.text
