"""The page in real browsers. The tests share one site, and the later ones move it on."""

import re
import shutil
from datetime import timedelta

import pytest
from playwright.sync_api import expect, sync_playwright

from odpredict.jobs.forecast import issue_forecast
from odpredict.jobs.outlook import write_outlook
from odpredict.jobs.what_if import what_if
from odpredict.serve.page import documents
from odpredict.serve.report import write_report
from tests.runtime.running_site import eventually
from tests.serve.firefox import firefox
from tests.serve.serving import NAMES, TOKEN, Served

WALL, WALL_4K, PHONE = {"width": 1920, "height": 1080}, {"width": 3840, "height": 2160}, {"width": 360, "height": 740}
NAME_OF = {f"S00{number}": name for number, name in enumerate(NAMES, 1)}
AT_EIGHT = "interval_start = '2024-03-07 08:00'"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


class Viewer:
    """A touch screen in another time zone than the site's. It notes errors, and requests to anywhere else."""

    def __init__(self, browser, site, url, time):
        self.site, self.trouble = site, []
        self.page = page = browser.new_page(viewport=WALL, has_touch=True, timezone_id="America/Lima")
        own = ("data:", url.partition("?")[0])
        page.on("pageerror", lambda error: self.trouble.append(error))
        page.on("request", lambda request: request.url.startswith(own) or self.trouble.append(request.url))
        self.set_clock(time)
        page.goto(url)

    def set_clock(self, time):
        self.page.clock.set_fixed_time(self.site.clock.parse(time))

    def show(self, place, size=WALL):
        self.page.set_viewport_size(size)
        self.page.evaluate("place => location.hash = place", place)
        self.page.wait_for_function("document.body.dataset.drawn === location.hash")
        return self.page

    def rows(self, selector):
        cells = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
        return self.page.locator(f"{selector} tbody tr").evaluate_all(cells)


@pytest.fixture(scope="module")
def shared_viewer(browser, served):
    return Viewer(browser, served.site, f"{served.url}/?token={TOKEN}", "2024-03-07T08:02")


@pytest.fixture
def viewer(shared_viewer):
    yield shared_viewer
    assert not shared_viewer.trouble and not shared_viewer.page.locator("img, svg a").count()


@pytest.fixture
def open_report(browser, tmp_path):
    opened = []

    def show(site, at, time):
        path = write_report(site, at and site.clock.issue_at(at), tmp_path / "report.html")
        opened.append(Viewer(browser, site, path.as_uri(), time))
        return opened[-1]

    yield show
    for each in opened:
        each.page.close()
        assert not each.trouble


@pytest.fixture
def figures(served, query):
    """The rows of a query as the page writes them, with SQL's own rounding."""

    def text(value):
        return NAME_OF.get(value, value) if isinstance(value, str) else f"{value:,.0f}"

    return lambda select: [list(map(text, row)) for row in query(served.site, select)]


@pytest.mark.parametrize("size", [WALL, PHONE], ids=["wall", "phone"])
def test_now_gives_the_figures_of_sql(viewer, figures, size):
    page = viewer.show("view=now", size)
    expect(page.locator("#state")).to_have_text("Live Issued 08:00, 2 minutes ago · profile · backfill")
    [[entries, low, high]] = figures(
        f"select entries, entries_p10, entries_p90 from total_forecast where scope = 'network' and {AT_EIGHT}"
    )
    expect(page.locator("#tiles > *").first).to_contain_text(f"Entries, 08:00–08:30{entries}{low}–{high}")
    busiest = f"select station, round(entries), round(exits) from station_forecast where {AT_EIGHT}"
    assert [row[:3] for row in viewer.rows("#busiest")] == figures(f"{busiest} order by entries + exits desc")
    fullest = figures(
        f"""select line, from_station, to_station, round(passengers), round(100 * load_factor)
            from line_forecast where {AT_EIGHT} order by load_factor desc"""
    )
    assert viewer.rows("#fullest") == [[f"{line}\n{a} → {b}", n, f"{load}%"] for line, a, b, n, load in fullest]
    [[alerts]] = figures("select count(*) from alerts where is_current")
    expect(page.locator("#alert-count")).to_have_text(f"{alerts} alerts, 0 closures")
    assert page.locator("#map .load").count() == 8 and int(alerts) > 4


@pytest.mark.parametrize("size", [WALL, PHONE], ids=["wall", "phone"])
def test_a_station_and_the_days_ahead_give_the_figures_of_sql(viewer, figures, size):
    page = viewer.show("view=now", size)
    page.get_by_label("Find a station").fill("东站")
    page.keyboard.press("Enter")
    expect(page.locator("#station-name")).to_have_text(NAMES[0])
    wanted = figures(
        """select to_char(interval_start, 'HH24:MI'), f.entries, entries_p10, entries_p90, a.entries
           from station_forecast f join station_actual a using (interval_start, station)
           where station = 'S001' order by 1"""
    )
    assert [row[:4] for row in viewer.rows("#horizons")] == [[t, n, f"{a}–{b}", count] for t, n, a, b, count in wanted]
    why = figures(
        f"""select usual, value from station_explanation
            where station = 'S001' and source = 'forecast' and {AT_EIGHT} and measure = 'exits' """
    )
    assert [[viewer.rows("#why")[place][2] for place in (0, -1)]] == why
    [[line]] = figures("select min(line) from links")
    for scope, kind in (("network", "network"), (f"line:{line}", "line"), ("station:S002", "station")):
        viewer.show(f"view=ahead&scope={scope}&measure=exits", size)
        totals = f"""select exits, exits_p10, exits_p90 from total_outlook
                     where scope = '{kind}' and name in ('Test metro', '{line}', 'S002') and period = '{{}}'
                     order by period_start"""
        days = figures(totals.format("day"))
        expect(page.locator("#days .tile")).to_contain_text([re.compile(f"{n}.*{a}–{b}") for n, a, b in days])
        if kind != "station":
            page.locator("#week-chart").get_by_text("Table").tap()
            hours = [[n, f"{a}–{b}"] for n, a, b in figures(totals.format("hour"))]
            column = page.locator("#week-chart th").all_inner_texts().index("outlook")
            assert [[row[column], row[-1]] for row in viewer.rows("#week-chart")] == hours
    page.locator("#week-chart").get_by_text("Chart", exact=True).tap()


@pytest.mark.parametrize("view", ["now", "ahead", "station", "trust"])
def test_a_wall_needs_no_scrolling_and_a_phone_none_sideways(viewer, view):
    overflow = """() => [...document.querySelectorAll("article, .tile")].filter(card => card.checkVisibility())
        .map(card => card.getBoundingClientRect()).filter(box => box.right > innerWidth || %s).length"""
    for size in (WALL, WALL_4K):
        assert viewer.show(f"view={view}", size).evaluate(overflow % "box.bottom > innerHeight") == 0
    page = viewer.show(f"view={view}", PHONE)
    page.wait_for_timeout(100)
    assert page.evaluate(overflow % "false") == 0 and page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_finger_drags_the_map_reads_a_section_and_chooses_a_station(viewer, figures):
    page = viewer.show("view=now", PHONE)
    page.locator("#map svg").scroll_into_view_if_needed()
    touch, stop = page.context.new_cdp_session(page), page.locator("#map [data-key='2']")

    def middle(locator):
        page.evaluate("new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    x, y = middle(stop)
    for kind, step in (("touchStart", 0), ("touchMove", 20), ("touchMove", 40), ("touchEnd", None)):
        points = [] if step is None else [{"x": x, "y": y + step}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert middle(stop) == pytest.approx((x, y + 40), abs=2)
    page.touchscreen.tap(*middle(page.locator("#map .load").last))
    [[a, b, n]] = figures(
        f"""select from_station, to_station, passengers from section_forecast
            where {AT_EIGHT} order by load_factor desc limit 1"""
    )
    expect(page.locator("#map .readout")).to_contain_text(f"{a} → {b}\n{n} passengers")
    page.touchscreen.tap(*middle(stop))
    expect(page.locator("#station-name")).to_have_text(NAMES[2])


def test_a_chosen_station_is_brought_into_view(viewer):
    page = viewer.show("view=now")
    page.locator("#map svg").press("+")
    for _ in range(5):
        page.keyboard.press("+")
    for station in ("S001", "S005"):
        viewer.show(f"view=now&station={station}")
        expect(page.locator("#map text.chosen")).to_have_text(NAME_OF[station])
        expect(page.locator("#map .halo.accent")).to_be_in_viewport()


def test_trips_and_trust_say_what_they_rest_on(viewer, figures):
    page = viewer.show("view=now&layer=trips&horizon=2")
    [[a, b, trips]] = figures(
        """select origin, destination, round(trips) from od_forecast
           where interval_start = '2024-03-07 08:30' order by trips desc limit 1"""
    )
    assert viewer.rows("#pairs")[0] == [f"{a} → {b}", trips]
    expect(page.locator("#heat .ytick").first).to_have_text(NAMES[0])
    viewer.show("view=trust")
    expect(page.locator("#verdict")).to_have_text("Too little has been scored to judge by: about 5 intervals of 1 day.")
    expect(page.locator("#feeds b")).to_have_text(["Forecasts", "Gate counts", "Card records"])
    assert [row[-1] for row in viewer.rows("#models")] == ["–"]


def test_firefox_shows_it_too(served, figures, tmp_path):
    if not (program := shutil.which("firefox-esr")):
        pytest.skip("no firefox-esr on the PATH")
    [[entries]] = figures(f"select entries from total_forecast where scope = 'network' and {AT_EIGHT}")
    report = write_report(served.site, None, tmp_path / "report.html").as_uri()
    with firefox(program, tmp_path) as (visit, evaluate):
        for url in (report, f"{served.url}/?token={TOKEN}"):
            visit(url)
            eventually(lambda: evaluate("document.querySelectorAll('#today-chart .scatterlayer path').length"))
            assert evaluate("document.querySelector('#tiles b').innerText") == entries
            assert evaluate("document.querySelectorAll('#map .load').length") == 8
            assert "days old" in evaluate("document.querySelector('#banners').innerText")
        for view in ("ahead", "station", "trust"):
            evaluate(f"location.hash = 'view={view}'")
            eventually(lambda: evaluate("document.body.dataset.drawn === location.hash"))


def test_many_pages_share_one_reading_of_the_database(served, monkeypatch):
    made, pack = [], documents.packed
    monkeypatch.setattr(documents, "packed", lambda document: made.append(document) or pack(document))
    answers = [served.get("/page/station/3") for _ in range(10)]
    assert len({answer.content for answer in answers}) == 1 and len(made) <= 3  # a minute may turn, and a page is open


def test_when_the_clock_moves_on_the_top_of_the_page_says_how_old_it_is(viewer):
    page = viewer.show("view=trust", PHONE)
    viewer.set_clock("2024-03-07T08:34")
    expect(page.locator("#issued")).to_contain_text("34 minutes ago")
    expect(page.locator("#banners")).to_be_empty()
    viewer.set_clock("2024-03-07T08:40")
    expect(page.locator("#banners")).to_contain_text("This forecast is 40 minutes old.")
    page.evaluate("scrollTo(0, 9999)")
    expect(page.locator("#banners .bad")).to_be_in_viewport(ratio=1)
    expect(page.locator("#state-word")).to_have_text("Old")
    viewer.set_clock("2024-03-07T07:00")
    expect(page.locator("#banners")).to_contain_text("clock is behind")


def test_a_new_issue_arrives_by_itself_with_its_closure_and_the_viewer_keeps_their_place(viewer, served, load, figures):
    site, page = served.site, viewer.show("view=station&station=S004&horizon=2", PHONE)
    page.locator("#exits-chart").get_by_text("Table").press("Enter")
    page.locator("#exits-chart").evaluate("card => card.scrollIntoView({block: 'center'})")
    expect(page.locator("#exits-chart .bar")).to_be_in_viewport()
    scrolled = page.evaluate("scrollY")
    [[ends]] = figures("select from_station || ',' || to_station from links order by 1 limit 1")
    load(
        site,
        "events",
        f"start,end,station,to_station,kind,name\n2024-03-07 08:30,2024-03-07 12:00,{ends},closed,Signal fault",
    )
    viewer.set_clock("2024-03-07T08:31")
    issue_forecast(site, site.clock.issue_at("2024-03-07T08:30"))
    expect(page.locator("#state")).to_contain_text("Live Issued 08:30")
    [[entries]] = figures(
        "select entries from station_forecast where station = 'S004' and interval_start = '2024-03-07 09:00'"
    )
    expect(page.locator("#horizons .chosen td")).to_contain_text(["09:00", entries])
    expect(page.locator("#exits-chart").get_by_text("Table")).to_be_focused()
    assert scrolled > 0 and page.locator("#exits-chart table").is_visible()
    assert page.evaluate("scrollY") == pytest.approx(scrolled, abs=150)  # a banner goes, and a row comes
    viewer.show("view=now")
    expect(page.locator("#alerts li").first).to_contain_text(re.compile("Closed: .*08:30–12:00Signal fault"))
    assert page.locator("#map .cut").count() == 1


def test_trains_needed_and_a_what_if_stand_beside_the_outlook(viewer, served, load, figures, tmp_path):
    site, [[line]] = served.site, figures("select min(line) from links")
    load(site, "service", f"line,start,end,headway_minutes,train_capacity\n{line},06:00,22:00,10,100")
    write_outlook(site, issue := site.clock.issue_at("2024-03-07T08:30"))
    (events := tmp_path / "more.csv").write_text("start,end,kind,factor\n2024-03-08 10:00,2024-03-08 12:00,adjust,2")
    what_if(site, events, "<i>more</i>", issue)
    page = viewer.show(f"view=ahead&scope=line:{line}&day=2024-03-08")
    page.select_option("#scenario", "<i>more</i>")
    needed = figures(
        f"""select trains_needed, trains from service_plan where line = '{line}' and hour_start >= '2024-03-08'
            order by towards, hour_start"""
    )
    expect(page.locator("#plan td button")).to_have_text(["".join(row) for row in needed])
    page.select_option("#scope", "network")
    page.locator("#day-chart").get_by_text("Table").tap()
    [[more]] = figures(
        """select sum(entries::float8) from scenario_stations
           where extract(hour from interval_start) = 10 and interval_start >= '2024-03-08' """
    )
    expect(page.locator("#day-chart tr", has_text="10:00–11:00")).to_contain_text(more)
    expect(page.locator("#day-chart thead")).to_contain_text("what if: <i>more</i>")


def test_a_page_whose_server_stops_says_so_and_recovers(browser, served):
    with Served(served.site) as own:
        viewer = Viewer(browser, served.site, f"{own.url}/?token={TOKEN}", "2024-03-07T08:31")
        page = viewer.show("view=now")
        figure = page.locator("#tiles b").first.inner_text()
    expect(page.locator("#banners .bad")).to_contain_text(re.compile("Disconnected.*forecast below is 1 minute old"))
    expect(page.locator("#state-word")).to_have_text("Disconnected")
    expect(page.locator("#tiles b").first).to_have_text(figure)
    with Served(served.site, own.port):
        expect(page.locator("#state-word")).to_have_text("Live")
    page.close()


def test_a_report_shows_an_issue_as_it_stood_and_is_never_live(served, open_report, figures):
    viewer = open_report(served.site, "2024-03-07T07:10", "2024-03-07T07:10")
    page = viewer.show("view=now&horizon=2")
    [[entries]] = figures(
        """select sum(entries::float8) from station_forecast_history
           where published and issued_at = '2024-03-07 07:00' and horizon = 2"""
    )
    expect(page.locator("#tiles b").first).to_have_text(entries)
    expect(page.locator("#state-word")).to_have_text("Report")
    assert "2024-03-07 07:00" in page.title()
    viewer.show("view=ahead")
    expect(page.locator("#outlook-note")).to_have_text("Outlook of 04:30")
    expect(page.locator("#scenario")).to_be_hidden()
    viewer.set_clock("2024-03-10T07:10")
    expect(page.locator("#banners")).to_contain_text("This forecast is 3 days old.")


def test_a_bare_site_shows_what_its_run_saw_and_nothing_that_it_never_had(make_site, load, open_report):
    site = make_site(
        "simulated = true\ninterval_minutes = 60\n[feeds]\ncounts_delay_minutes = 0\n"
        "[files.counts]\ninterval_minutes = 60"
    )
    first = site.clock.parse("2024-03-04T03:00")
    rows = [f"{first + timedelta(hours=hour):%F %R},{name},{100 + hour % 7}" for hour in range(102) for name in "ABC"]
    load(site, "stations", "station_id,name\nA,Alpha\nB,Beta\nC,Gamma")
    load(site, "counts", "\n".join(["interval_start,station,exits", *rows[:-1]]))
    issue_forecast(site, site.clock.issue_at("2024-03-08T09:00"))
    load(site, "counts", "\n".join(["interval_start,station,exits", *rows[-3:]]))
    viewer = open_report(site, None, "2024-03-08T09:01")
    page = viewer.show("view=now")
    expect(page.locator("#banners .warn")).to_contain_text("missing for Gamma")
    expect(page.locator("#station-grid small")).to_have_text(["Alpha", "Beta", "Gamma"])
    expect(page.locator("#map")).to_be_hidden()
    expect(page.locator("#tiles")).to_contain_text("Incomplete")
    assert "Simulated data" in page.inner_text("header") and "entries" not in page.inner_text("#tiles").lower()
    viewer.show("view=trust")
    expect(page.locator("#feeds b")).to_have_text(["Forecasts", "Gate counts"])
    expect(page.locator("#feeds")).to_contain_text("missing for Gamma")
    viewer.show("view=ahead")
    expect(page.locator("#outlook-note")).to_contain_text("no outlook")
    viewer.show("view=station")
    expect(page.locator("#horizons th")).to_have_text(["From", "Exits", "Band", "Count"])


def test_before_any_forecast_the_page_and_the_report_give_the_remedy(make_site, browser, command, tmp_path):
    with Served(site := make_site()) as empty:
        page = Viewer(browser, site, f"{empty.url}/?token={TOKEN}", "2024-03-07T07:00").page
        expect(page.locator("#banners")).to_contain_text("No forecast has been issued yet. Run odpredict forecast")
        page.close()
    refused = command("report", "--at", "2024-03-07T07:00", "--output", tmp_path / "report.html")
    assert refused.status == 1 and "odpredict forecast --at 2024-03-07T07:00" in refused.err
    assert not list(tmp_path.iterdir())
