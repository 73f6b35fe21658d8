import stat

import pytest

from odpredict.jobs.backup import nightly_backup
from odpredict.serve.health import concerns
from odpredict.site import Site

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
    today = nightly_backup(site)
    stem = today.name.removesuffix(".zip")[: -len("2024-03-04")]
    for name in (f"{stem}2024-03-04.zip", f"{stem}2024-03-05.zip", "by-hand.zip"):
        (today.parent / name).touch()
    nightly_backup(site)
    assert {path.name for path in today.parent.iterdir()} == {today.name, f"{stem}2024-03-05.zip", "by-hand.zip"}
    assert concerns(site) == []


def test_a_full_disk_needs_attention(make_site):
    assert "of disk is free" in concerns(make_site("[operations]\nmin_free_gb = 1e9"))[0]
