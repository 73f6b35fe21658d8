import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from odpredict.domain.network import Link, Network, Station
from odpredict.serve.report.layout import station_layout


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser, command, tmp_path):
    """Writes the report and opens it offline. The page must raise no error and ask for nothing else."""
    context, trouble, path = browser.new_context(offline=True), [], tmp_path / "report.html"

    def show(*words):
        assert command("report", "--output", path, *words).out == f"{path}\n"
        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield show
    context.close()
    assert not trouble


def test_the_page_shows_an_issue_as_it_stood_and_follows_its_controls(forecast_site, open_report, query):
    site, names = forecast_site("[alerts]\nload_factor = 0.1")
    page = open_report("--at", "2024-03-07T07:10")
    assert "2024-03-07 07:00" in page.title() and "Simulated" not in page.inner_text("header")
    assert page.locator("#station option").all_inner_texts() == names and not page.locator("img").count()
    assert "火车东站" in page.locator("#map text").all_text_contents()
    assert (page.locator("#map circle").count(), page.locator("#map line").count()) == (5, 8)
    (most,) = query(site, "select max(passengers) from section_forecast where interval_start = '2024-03-07 07:00'")[0]
    expect(page.locator("#busiest td").nth(1)).to_have_text(f"{most:,.0f}")
    expect(page.locator("#alerts li").first).to_contain_text("of capacity")
    expect(page.locator("#models")).to_contain_text("profile (published)")
    expect(page.locator("#feeds tr").nth(1)).to_contain_text("2024-03-07 07:00")

    page.locator("#horizon").press("ArrowRight")
    expect(page.locator("#interval")).to_have_text("08:00–09:00")
    then = "from {}_forecast_history where published and issued_at = '2024-03-07 07:00' and horizon = 2"
    assert page.inner_text("#tiles b") == f"{query(site, 'select sum(entries) ' + then.format('station'))[0][0]:,.0f}"
    (trips,) = query(site, f"select trips {then.format('od')} and origin = 'S001' and destination = 'S005'")[0]
    page.hover("#matrix", position={"x": page.locator("#matrix").bounding_box()["width"] - 5, "y": 5})
    pair, shown = page.inner_text("#tip").split("\n")
    assert pair == f"{names[0]} → {names[4]}" and float(shown.split()[0]) == pytest.approx(trips, abs=0.06)

    page.click("#map circle[data-key='2']")
    expect(page.locator("#station")).to_have_value("2")
    page.select_option("#station", "3")
    expect(page.locator("#map .chosen")).to_have_attribute("data-key", "3")
    page.hover("#entries", position={"x": 50, "y": 50})
    counted = "select entries from station_actual where station = 'S004' and interval_start = '2024-03-07 06:00'"
    assert f"counted: {query(site, counted)[0][0]:,}\n" in page.inner_text("#tip")


def test_a_simulated_site_with_counts_alone_says_what_it_lacks(forecast_site, open_report):
    site, _ = forecast_site(kinds=["counts"])
    settings = site.folder / "odpredict.toml"
    settings.write_text(settings.read_text().replace("[network]", "[network]\nsimulated = true"))
    page = open_report()
    for words in ("Simulated data", "no OD forecast", "Busiest stations", "This is the newest one before it"):
        expect(page.locator("body")).to_contain_text(words)


def test_a_time_before_any_forecast_is_refused_with_the_remedy(make_site, command, tmp_path):
    make_site()
    refused = command("report", "--at", "2024-03-07T07:00", "--output", tmp_path / "report.html")
    assert refused.status == 1 and "odpredict forecast --at 2024-03-07T07:00" in refused.err
    assert not list(tmp_path.iterdir())


def line(*points):
    stations = tuple(Station(str(key), str(key), *point) for key, point in enumerate(points))
    return Network(stations, tuple(Link(key, key + 1) for key in range(len(points) - 1)))


@pytest.mark.parametrize("unknown", [(), (0, 0)])
def test_a_station_with_no_or_absurd_coordinates_is_drawn_between_its_neighbours(unknown):
    points, is_map = station_layout(line((30.04, 120), (30.03, 120), unknown, (30.01, 120), (30, 120)))
    assert is_map and points[:, 1] == pytest.approx([0, 0.25, 0.5, 0.75, 1], abs=0.02)


@pytest.mark.parametrize("links", [slice(None), slice(3), slice(0)])
def test_a_schematic_keeps_stations_apart_with_all_some_or_no_links(links):
    network = line(*[()] * 9)
    points, is_map = station_layout(replace(network, links=network.links[links]))
    apart = np.linalg.norm(points[:, None] - points, axis=-1) + np.eye(9)
    assert not is_map and apart.min() > 0.08
