"""A town of four stations from Monday 1 January 2024, in which 600 enter and 600 leave each station every hour.

Weekends have half of that. The stadium's neighbour is 400 m away, and the other two stations are far off.
"""

import json
from datetime import date

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from pytest import approx

from odpredict.domain.calendar import Calendar, DayType
from odpredict.domain.clock import DAY, Clock, days
from odpredict.domain.events import Event, EventKind
from odpredict.domain.network import Network, Station
from odpredict.domain.runs import Task
from odpredict.ensemble.validation import split_days
from odpredict.models import profile
from odpredict.models.almanac.days import Days, Traits
from odpredict.models.almanac.model import Almanac
from odpredict.models.base import Part, Request, Training
from odpredict.settings import parse_settings
from odpredict.snapshot import CELL, FACTORS, Cells, Feed, History, Record, Snapshot, Timeline, Weather

FIRST = date(2024, 1, 1)
STADIUM, NEIGHBOUR, SUBURB, HARBOUR = range(4)
ENTRIES, EXITS = 0, 1
STATIONS = tuple(Station(str(key), str(key), lat, 0.0) for key, lat in enumerate((0, 0.0036, 0.1, 0.2)))


class Town:
    def __init__(self, length=43, minutes=60, holidays=(), noisy=False):
        network = {"timezone": "UTC", "interval_minutes": minutes, "service_start": "00:00", "service_end": "00:00"}
        settings = parse_settings({"network": network})
        self.clock, self.noisy, self.events, self.rain = Clock(settings), noisy, [], None
        calendar = Calendar(settings.network, {FIRST + day * DAY: "holiday" for day in holidays})
        self.timeline = Timeline(self.clock, calendar, days(FIRST, FIRST + (length + 8) * DAY))
        self.per_hour, self.length = 60 // minutes, length
        hourly = np.where(self.timeline.day_type[self.timeline.day] == DayType.WORKDAY, 600, 300)
        self.counts = np.tile(hourly[:, None, None] / self.per_hour, (1, 4, 2))
        self.crowd_trips = np.zeros((len(self.timeline), 4, 4))

    def t(self, day, hour=0):
        return round((24 * day + hour) * self.per_hour)

    def hours(self, day, start=0, end=24):
        return np.arange(self.t(day, start), self.t(day, end))

    def match(self, day, attendance=20_000, share=0.3, late=0, station=STADIUM, category="football", **details):
        """From 18:00 to 20:00. Its crowd comes from the suburb in the hour before, and goes back in the hour after."""
        start, end = (int(self.timeline.interval[self.t(day, hour)]) for hour in (18, 20))
        crowd = Event(start, end, station, EventKind.CROWD, category=category, attendance=attendance, **details)
        self.events.append(crowd)
        arriving, leaving = self.hours(day, 17, 18), self.hours(day, 20 + late, 21 + late)
        each = share * (attendance or 20_000) / self.per_hour
        self.counts[arriving, station, EXITS] += each
        self.counts[leaving, station, ENTRIES] += each
        self.crowd_trips[arriving, SUBURB, station] += each
        self.crowd_trips[leaving, station, SUBURB] += each

    def season(self, **keys):
        for day in range(9, 40, 3):
            self.match(day, **keys)
        return self

    def at(self, day, hour=5, *, with_od=False, exits=True, since=0, history_days=730):
        timeline = self.timeline
        counts = np.random.default_rng(0).poisson(self.counts) * 1.0 if self.noisy else self.counts.copy()
        counts[..., EXITS] = counts[..., EXITS] if exits else -1
        intervals = timeline.interval[self.t(since) : self.t(self.length)].tolist()
        gates = [Record(interval, counts[None, interval - timeline.interval[0]]) for interval in intervals]
        cards = [record._replace(has_od=True) for record in gates if with_od]
        feeds = Feed(timeline, 4, 0, gates), Feed(timeline, 4, None, cards)
        events = [event for event in self.events if event.start >= intervals[0]]
        history = History(
            timeline, Network(STATIONS), *feeds, Cells(self._cells), self._weather(), events, history_days
        )
        return Snapshot.of(history, int(timeline.interval[self.t(day, hour)]))

    def _cells(self, intervals):
        pairs = [(origin, destination) for origin in range(4) for destination in range(4) if origin != destination]
        rows = {interval: interval - self.timeline.interval[0] for interval in intervals}
        return {
            interval: np.array(
                [(*pair, 0, self.counts[t, HARBOUR, ENTRIES] / 3 + self.crowd_trips[t][pair]) for pair in pairs], CELL
            )
            for interval, t in rows.items()
        }

    def _weather(self):
        if self.rain is None:
            return Weather.none()
        hours = self.timeline.epoch(np.arange(len(self.timeline)))
        values = np.full((len(hours), len(FACTORS)), np.nan)
        values[:, FACTORS.index("precipitation_mm")] = self.rain
        return Weather(hours, hours - 72 * 3600, values)

    def outlook(self, day, issued=None, hour=5, model=None, **keys):
        snapshot = self.at(day - 1 if issued is None else issued, hour, **keys)
        targets = self.hours(day)
        return (model or Almanac()).predict(snapshot, Request(Task.OUTLOOK, targets[targets >= snapshot.now]))

    def next(self, day, hour, model=None, **keys):
        snapshot = self.at(day, hour, **keys)
        return (model or Almanac()).predict(snapshot, Request.next(snapshot))


def trained(snapshot, task):
    model = Almanac.fit(Training(snapshot, split_days(snapshot, task), None, task))
    state = model.save()
    return Almanac.load(state._replace(config=json.loads(json.dumps(state.config, allow_nan=False))))


def crowd(prediction, station=STADIUM, measure=ENTRIES):
    return prediction.parts[Part.EVENTS][:, station, measure]


def test_an_ordinary_day_is_the_usual_one():
    outlook = Town().outlook(42)
    assert_allclose(outlook.stations, 600, rtol=1e-3)
    assert_allclose(outlook.parts[Part.USUAL], 600, rtol=1e-3)
    assert not outlook.special.any()


def test_a_crowd_raises_exits_before_it_and_entries_after_it():
    town = Town().season()
    town.match(42)
    outlook = town.outlook(42)
    assert (crowd(outlook, measure=EXITS).argmax(), crowd(outlook).argmax()) == (17, 20)
    assert crowd(outlook).sum() == approx(6000, rel=0.15)
    assert outlook.special[20, [STADIUM, SUBURB, HARBOUR]].tolist() == [True, False, False]


def test_a_crowd_scales_with_its_attendance():
    town = Town().season()
    town.match(42, attendance=5000)
    assert crowd(town.outlook(42)).sum() == approx(1500, rel=0.15)


def test_an_event_without_attendance_is_like_the_others_of_its_kind():
    town = Town().season()
    town.match(42, attendance=None)
    assert crowd(town.outlook(42)).sum() == approx(6000, rel=0.15)


def test_each_category_has_its_own_share():
    town = Town().season()
    for day in range(10, 40, 3):
        town.match(day, share=0.05, category="opera")
    town.match(42, category="opera")
    assert crowd(town.outlook(42)).sum() == approx(1000, rel=0.3)


def test_a_venue_never_seen_starts_from_a_prior_with_a_wider_band():
    new, known = Town(), Town().season(share=0.2)
    for town in (new, known):
        town.match(42)
    first, usual = new.outlook(42), known.outlook(42)
    assert 2000 < crowd(first).sum() < 8000
    widths = [((own.high - own.low)[:, STADIUM, ENTRIES] * (crowd(own) > 100)).sum() for own in (first, usual)]
    assert widths[0] > 1.3 * widths[1]


def test_a_category_carries_over_to_another_venue():
    town = Town().season(share=0.01, category="parade")
    town.match(42, station=HARBOUR, category="parade")
    assert crowd(town.outlook(42), HARBOUR).sum() < 600


def test_a_crowd_spills_to_the_stations_within_a_walk_as_earlier_ones_did():
    town = Town().season()
    town.counts[:, NEIGHBOUR, ENTRIES] += town.crowd_trips[:, STADIUM, SUBURB] / 2
    town.match(42)
    outlook = town.outlook(42)
    assert crowd(outlook, NEIGHBOUR).sum() == approx(3000, rel=0.25)
    assert not crowd(outlook, HARBOUR).any()


def test_a_fixture_on_every_saturday_is_not_taken_for_the_usual():
    town = Town(length=48)
    for day in range(5, 48, 7):
        town.match(day)
    outlook = town.outlook(47)
    assert outlook.parts[Part.USUAL][20, STADIUM, ENTRIES] == approx(300, rel=0.1)
    assert crowd(outlook).sum() == approx(6000, rel=0.15)


def test_two_listings_of_one_event_are_one_crowd():
    town = Town().season()
    town.match(42)
    town.events.append(town.events[-1]._replace(name="second game", attendance=None))
    assert crowd(town.outlook(42)).sum() == approx(6000, rel=0.15)


def test_a_weekday_whose_events_always_end_late_is_learned():
    town = Town(length=76)
    for day in range(7, 75):
        if day % 7 in (1, 3, 5):
            town.match(day, late=2 * (day % 7 == 5))
    town.match(75)
    assert crowd(town.outlook(75)).argmax() == 22


def test_a_second_peak_that_every_event_has_is_learned():
    town = Town().season()
    for day in range(9, 40, 3):
        town.counts[town.t(day, 16), STADIUM, ENTRIES] += 1000
    town.match(42)
    assert crowd(town.outlook(42))[16] == approx(1000, rel=0.25)


def test_the_crowd_that_arrived_tells_how_many_will_leave():
    town = Town()
    for day in range(9, 40, 3):
        town.match(day, share=0.2 + 0.2 * (day % 2))
    town.match(42, share=0.1)
    assert crowd(town.outlook(42)).sum() > 5000
    assert crowd(town.outlook(42, issued=42, hour=19)).sum() < 3300


@pytest.mark.parametrize("exits", [True, False])
def test_a_late_end_shifts_the_crowd(exits):
    town = Town().season()
    town.match(42, late=1)
    assert crowd(town.outlook(42))[21] < 1000
    assert crowd(town.outlook(42, issued=42, hour=21, exits=exits)).sum() > 3000


def test_a_crowd_that_has_left_is_not_waited_for():
    town = Town().season()
    town.match(42, late=-1)
    assert crowd(town.next(42, 20))[0] < 1500


def test_an_event_is_kept_from_issues_before_it_was_known():
    town = Town().season()
    town.match(42, known_from=int(town.timeline.interval[town.t(42, 10)]))
    assert not crowd(town.outlook(42, issued=42, hour=9)).any()
    assert crowd(town.outlook(42, issued=42, hour=10)).sum() > 4000


def test_an_unlisted_surge_is_followed_but_never_becomes_the_usual():
    town = Town()
    for day in (28, 35):
        town.counts[town.hours(day, 15, 21), HARBOUR] *= 6
    assert town.next(35, 17).stations[0, HARBOUR, ENTRIES] > 1100
    assert town.outlook(42).stations[17, HARBOUR, ENTRIES] == approx(600, rel=0.1)


def test_the_rest_of_today_follows_the_morning():
    town = Town()
    town.counts[town.hours(42)] *= 0.7
    outlook = town.outlook(42, issued=42, hour=10)
    assert outlook.stations[8, SUBURB, ENTRIES] < 520
    assert outlook.parts[Part.TODAY][8, SUBURB, ENTRIES] < -80


@pytest.mark.parametrize(("level", "tomorrow"), [(1, 600), (0.85, 550), (1.15, 650), (0.1, 600), (2, 600)])
def test_tomorrow_follows_today_unless_today_is_far_out(level, tomorrow):
    town = Town(length=44)
    town.counts[town.hours(42)] *= level
    outlook = town.outlook(43, hour=12)
    assert outlook.stations[12, SUBURB, ENTRIES] == approx(tomorrow, abs=8)
    assert outlook.parts[Part.TODAY][12, SUBURB, ENTRIES] == approx(tomorrow - 600, abs=8)


@pytest.mark.parametrize("day", [42, 43], ids=["today", "tomorrow"])
def test_an_outlook_does_not_follow_what_a_planners_factor_will_apply_again(day):
    town = Town(length=44)
    town.counts[town.t(42) :, SUBURB] *= 0.8
    start, end = (int(town.timeline.interval[town.t(each)]) for each in (42, 44))
    town.events.append(Event(start, end, SUBURB, EventKind.ADJUST, factor=0.8))
    assert town.outlook(day, issued=42, hour=12).stations[-6, SUBURB, ENTRIES] == approx(600, abs=5)


def test_the_almanac_takes_more_of_a_day_near_a_holiday_the_more_it_differs():
    town = Town(holidays=(43,), length=44)
    assert town.next(39, 12).say is None
    assert town.next(42, 12).say[0] < 0.1
    town.counts[town.hours(42)] *= 0.5
    assert town.next(42, 12).say[0] > 0.8


def test_a_punctual_venue_gets_a_sharper_peak_than_one_whose_ends_vary():
    peaks = []
    for lates in ([0], [0, 0.5, -0.5]):
        town = Town(minutes=15)
        for number, day in enumerate(range(9, 43, 3)):
            town.match(day, late=lates[number % len(lates)])
        peaks.append(crowd(town.outlook(42))[town.t(0, 20) : town.t(0, 21)].sum())
    assert peaks[0] > 4800 > peaks[1]


def test_a_crowd_passes_the_gates_at_home_too():
    town = Town().season()
    town.match(42)
    at_home = town.outlook(42, with_od=True).parts[Part.EVENTS].sum(axis=0)
    assert_allclose(at_home[SUBURB], 6000, rtol=0.15)
    assert at_home[HARBOUR].max() < 100


def test_a_weekly_crowd_is_not_counted_twice_at_home():
    town = Town()
    for day in range(0, 43, 7):
        town.match(day)
        town.counts[town.t(day, 17), SUBURB, ENTRIES] += 6000
    assert town.outlook(42, with_od=True).stations[:, SUBURB, ENTRIES].sum() == approx(24 * 600 + 6000, rel=0.05)


def test_the_next_hour_follows_a_day_that_is_like_none_before():
    town = Town()
    town.counts[town.hours(42)] *= 0.5
    assert_allclose(town.next(42, 12).stations[0], 300, rtol=0.15)


def test_the_first_minutes_of_a_day_do_not_unsettle_its_rush():
    town = Town(minutes=10, noisy=True)
    town.counts *= 50 * (town.timeline.slot >= town.t(0, 5))[:, None, None]
    town.counts *= np.random.default_rng(0).uniform(0.9, 1.1, len(town.timeline.days))[town.timeline.day, None, None]
    for day in (38, 39, 42):
        assert_allclose(town.next(day, 5.5).stations, 5000, rtol=0.2)


def test_a_day_that_begins_like_some_earlier_ones_goes_on_like_them():
    town = Town()
    for day in (16, 24, 31, 37, 42):
        town.counts[town.t(day, 9), HARBOUR, EXITS] += 150
        town.counts[town.t(day, 10), SUBURB, ENTRIES] += 150
    assert town.next(42, 10).stations[0, SUBURB, ENTRIES] > 625
    assert town.next(39, 10).stations[0, SUBURB, ENTRIES] < 615


def test_the_first_to_leave_an_unlisted_event_announce_the_rest():
    town = Town().season()
    town.counts[town.t(42, 20), [STADIUM, HARBOUR], ENTRIES] += 900
    town.counts[town.t(42, 21), [STADIUM, HARBOUR], ENTRIES] += 2000
    at_venue, elsewhere = town.next(42, 22).stations[0, [STADIUM, HARBOUR], ENTRIES]
    assert at_venue > elsewhere + 300
    assert town.next(42, 22).special[0].tolist() == [True, False, False, True]


def test_visitors_who_left_another_way_do_not_crowd_the_last_train():
    town = Town(minutes=10)
    town.counts[town.timeline.slot >= town.t(0, 22)] /= 10
    town.counts[town.hours(42, 8, 16), HARBOUR, EXITS] += 500
    assert town.next(42, 23.83).stations[0, HARBOUR, ENTRIES] < 30


def test_a_station_that_has_doubled_for_days_stays_there():
    town = Town()
    town.counts[town.t(35) :, SUBURB] *= 2
    assert town.outlook(39).stations[12, SUBURB, ENTRIES] == approx(1200, rel=0.15)


def test_a_new_level_shows_within_days():
    town = Town()
    town.counts[town.t(35) :, SUBURB] *= 1.3
    assert town.outlook(39).stations[12, SUBURB, ENTRIES] > 720


def test_holidays_are_learned_from_earlier_ones():
    town = Town(holidays=(16, 30, 44), length=45)
    for day in (16, 30):
        town.counts[town.hours(day)] *= 1.5
    outlook = town.outlook(44)
    assert outlook.parts[Part.USUAL][12, SUBURB, ENTRIES] == approx(600, rel=0.02)
    assert 380 < outlook.stations[12, SUBURB, ENTRIES] <= 450
    assert outlook.special.all()


def test_a_bridge_day_is_the_lone_workday_between_a_holiday_and_the_weekend():
    thursday = date(2024, 5, 9)
    calendar = Calendar(parse_settings({"network": {"timezone": "UTC"}}).network, {thursday: "holiday"})
    traits = [Days(calendar.type).traits(thursday.toordinal() + step) for step in (-2, -1, 1)]
    assert traits == [Traits(), Traits(eve_of_holiday=1), Traits(back_to_work=1, bridge_day=1, short_week=1)]


def test_workdays_between_two_holidays_are_quieter():
    town = Town(holidays=(42, 45), length=46)
    assert town.outlook(43, issued=41).stations[12, SUBURB, ENTRIES] < 560


def test_a_long_holiday_teaches_little_about_a_single_one():
    town = Town(holidays=(22, 23, 24, 44), length=45)
    town.counts[town.t(22) : town.t(25)] *= 0.5
    assert town.outlook(44).stations[12, SUBURB, ENTRIES] > 250


def test_the_end_of_the_year_is_special_only_where_christmas_is_kept():
    def traits(country):
        network = parse_settings({"network": {"timezone": "UTC", "country": country}}).network
        return Days(Calendar(network, {}).type).traits(date(2023, 12, 28).toordinal())

    assert (traits("GB").year_end, traits("CN").year_end) == (1, 0)


def test_a_training_that_is_cut_short_says_so():
    snapshot = Town().at(41)
    model = Almanac.fit(Training(snapshot, split_days(snapshot), None, max_minutes=1e-9))
    assert "max_minutes" in model.save().config["shortfall"]


def test_last_years_season_returns():
    town = Town(length=400)
    town.counts[town.t(35) : town.t(49)] *= 0.7
    assert town.outlook(400, issued=398).stations[12, SUBURB, ENTRIES] < 530


def test_rain_is_learned_and_read_from_the_forecast():
    town = Town(length=60)
    town.rain = np.where(town.timeline.day % 5 == 0, 2, 0)
    town.counts[town.rain > 0] *= 0.85
    model = trained(town.at(58), Task.OUTLOOK)
    wet, dry = (town.outlook(day, issued=58, model=model) for day in (60, 59))
    assert wet.parts[Part.WEATHER][12, SUBURB, ENTRIES] == approx(-90, abs=30)
    assert not dry.parts[Part.WEATHER].any()


def test_a_version_remembers_crowds_that_the_window_no_longer_holds():
    town = Town(length=101).season(share=0.5)
    town.match(100)
    model = trained(town.at(60, exits=False), Task.NEXT)
    without, with_memory = (crowd(town.next(100, 20, one, since=50, exits=False))[0] for one in (Almanac(), model))
    assert without < 3000 < 6000 < with_memory


def test_a_crowds_trips_go_where_earlier_ones_went():
    town = Town().season()
    town.match(42)
    snapshot, od = town.at(41, with_od=True), town.outlook(42, with_od=True).od
    extra = (od - profile.predict(snapshot, town.hours(42)).od).sum(axis=0)
    assert extra[STADIUM, SUBURB] > 4000
    assert extra[SUBURB, STADIUM] > 4000
    assert abs(extra[HARBOUR, STADIUM]) < 500


@pytest.fixture(scope="module", params=[60, 10])
def noisy_town(request):
    town = Town(minutes=request.param, holidays=(23, 43), noisy=True).season()
    town.match(42)
    return town, trained(town.at(41), Task.OUTLOOK)


@pytest.mark.parametrize(("day", "issued", "hour"), [(42, 41, 5), (42, 42, 19), (43, 42, 19)])
def test_the_parts_add_up_and_the_band_holds_the_mean(noisy_town, day, issued, hour):
    town, model = noisy_town
    outlook = town.outlook(day, issued, hour, model)
    assert_allclose(sum(outlook.parts.values()), outlook.stations, atol=0.01)
    assert ((outlook.low >= 0) & (outlook.low <= outlook.stations) & (outlook.stations <= outlook.high)).all()


def test_the_band_holds_most_counts_at_any_interval(noisy_town):
    town, model = noisy_town
    outlook, counts = town.outlook(42, model=model), town.at(42).actuals.counts(town.hours(42))
    assert 0.7 < ((outlook.low <= counts) & (counts <= outlook.high)).mean() < 0.97


def test_a_forecast_does_not_depend_on_how_it_is_asked_for(noisy_town):
    town, model = noisy_town
    targets = town.hours(42, 19, 28)
    whole = model.predict(town.at(42, 19), Request(Task.OUTLOOK, targets))
    one_by_one = [model.predict(town.at(42, 19), Request(Task.OUTLOOK, some)) for some in np.split(targets, 3)]
    assert_allclose(np.concatenate([some.stations for some in one_by_one]), whole.stations, rtol=1e-5)


def test_later_counts_do_not_reach_a_forecast_or_its_training():
    towns = Town().season(), Town().season()
    towns[1].counts[towns[1].t(39, 19) :] *= 3
    forecasts = [town.outlook(39, 39, 19, trained(town.at(39, 19), Task.OUTLOOK)).stations for town in towns]
    assert_equal(*forecasts)


def test_exits_that_were_never_counted_have_no_forecast():
    town = Town().season()
    town.match(42)
    for prediction in (town.outlook(42, exits=False), town.next(42, 20, exits=False)):
        assert np.isnan(prediction.stations[..., EXITS]).all()
        assert not np.isnan(prediction.stations[..., ENTRIES]).any()


def test_one_day_of_history_is_enough():
    assert_allclose(Town().next(1, 12).stations, 600, rtol=1e-3)


def test_hours_that_have_passed_keep_their_outlook_while_the_later_ones_follow_them():
    town = Town()
    town.counts[town.hours(42)] *= 0.7
    outlook = Almanac().predict(town.at(42, 10), Request(Task.OUTLOOK, town.hours(42)))
    assert outlook.stations[9, SUBURB, ENTRIES] == approx(600, rel=0.01)
    assert outlook.stations[10, SUBURB, ENTRIES] < 520
