from odpredict.simulation.demo import SETTINGS
from odpredict.simulation.demo_feed import DemoFeed, marker
from odpredict.site import Site, site_folder


def test_the_feed_delivers_each_file_once_when_it_is_due(new_database, tmp_path, monkeypatch):
    monkeypatch.setenv("ODPREDICT_DATABASE_URL", new_database())
    (tmp_path / "odpredict.toml").write_text(SETTINGS.format(timezone="UTC"))
    site = Site.create(tmp_path, "UTC")
    feed, turn = DemoFeed(site), site.clock.issue_at("2024-03-05T03:00")
    marker(tmp_path).write_text(str(turn - 2))

    def delivered(until):
        feed.deliver(until)
        return sorted(path.parent.name for path in tmp_path.glob("inbox/*/*"))

    assert delivered(turn - 1) == delivered(turn - 1) == ["counts"]
    assert delivered(turn) == ["counts", "counts", "taps", "weather"]


def test_commands_find_the_demo_from_the_folder_where_it_was_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "odpredict-demo").mkdir()
    (tmp_path / "odpredict-demo" / "odpredict.toml").touch()
    assert site_folder(None) == tmp_path / "odpredict-demo"
    assert site_folder(None, or_demo=False) == tmp_path
    (tmp_path / "odpredict.toml").touch()
    assert site_folder(None) == tmp_path


def test_the_demo_leaves_a_real_site_alone(make_site, command, query):
    site = make_site()
    assert "is not a demo" in command("demo", "--site", site.folder).err
    assert query(site, "select count(*) from stations") == [(0,)]
