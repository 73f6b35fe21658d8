-- Lines and trains: timetables, loads by line, replacement buses, and the results of what-ifs.

alter table odpredict_store.links add towards smallint;  -- the key of its trains' usual last stop; only GTFS gives it

-- The rows of service files. A later place wins.
create table odpredict_store.service (
    place integer primary key,
    line text not null,
    starts smallint not null,  -- minutes after midnight
    ends smallint not null,    -- the same; not after starts if it is on the next day
    headway_minutes real not null,
    days text check (days in ('workday', 'day_off')),  -- null is every day
    train_capacity real
);

create view odpredict.service as
select line, time '00:00' + starts * interval '1 minute' as start, time '00:00' + ends * interval '1 minute' as "end",
       headway_minutes, days, train_capacity
from odpredict_store.service order by place;

select odpredict_store.describe('service', 'The rows of service files: how often each line runs', '{
    "line": "The line, in both directions",
    "start": "The time of day from which the row holds",
    "end": "The time of day until which it holds; on the next day unless it is after start",
    "headway_minutes": "From one train to the next",
    "days": "workday or day_off; null for every day",
    "train_capacity": "Passengers that one train holds; null where the file gives none"}');

-- Each different day of a GTFS feed.
create table odpredict_store.feed_days (
    feed bigint not null,          -- the file's id
    day integer not null,
    dates date[] not null,
    weekdays smallint[] not null,  -- those on which it is the usual one; 0 is Monday
    lines text[] not null,         -- all of the feed's, running or not
    primary key (feed, day)
);

create table odpredict_store.departures (
    feed bigint not null,
    day integer not null,
    from_key smallint not null,
    to_key smallint not null,
    line text not null,
    trains integer[] not null  -- in each hour from midnight, running on past 24
);
create index on odpredict_store.departures (feed, day);

-- The links that the arrays of loads run over. A new row is added only when the links change.
create table odpredict_store.line_layouts (
    id integer generated always as identity primary key,
    from_keys smallint[] not null,
    to_keys smallint[] not null,
    lines text[] not null,
    towards smallint[] not null
);

-- Beside each row of section_rows. NaN is not known.
create table odpredict_store.line_rows (
    slice bigint primary key references odpredict_store.slices on delete cascade,
    layout integer not null references odpredict_store.line_layouts,
    passengers real[] not null,
    p10 real[] not null,
    p90 real[] not null,
    trains real[] not null,
    load_factors real[] not null,
    planned_per_train real[] not null,  -- a train's capacity times the load factor that service_plan keeps to
    trips real not null,                -- of those who enter in the interval
    no_route real not null,             -- the part of them that nothing can carry
    no_route_keys smallint[] not null   -- the origin and destination with the most of those
);

-- Links and values are unpacked together: joining them by place would cost the square of the links.
create view odpredict_store.line_values as
select s.*, v.line, a.station_id as from_station, b.station_id as to_station, t.station_id as towards, v.passengers,
       v.p10 as passengers_p10, v.p90 as passengers_p90, nullif(v.trains, 'NaN') as trains,
       v.passengers / nullif(nullif(v.trains, 'NaN'), 0) as passengers_per_train,
       nullif(v.load_factor, 'NaN') as load_factor, nullif(v.planned, 'NaN') as planned_per_train
from odpredict_store.ranked_slices s
join odpredict_store.line_rows r on r.slice = s.id
join odpredict_store.line_layouts l on l.id = r.layout
cross join lateral unnest(
    l.from_keys, l.to_keys, l.lines, l.towards,
    r.passengers, r.p10, r.p90, r.trains, r.load_factors, r.planned_per_train
) as v (from_key, to_key, line, towards, passengers, p10, p90, trains, load_factor, planned)
join odpredict_store.stations a on a.key = v.from_key
join odpredict_store.stations b on b.key = v.to_key
join odpredict_store.stations t on t.key = v.towards
where s.target = 'sections';

create view odpredict.line_forecast as
select interval_start, line, from_station, to_station, passengers, passengers_p10, passengers_p90, trains,
       passengers_per_train, load_factor, issued_at, towards, horizon
from odpredict_store.line_values where not outlook and is_newest;

create view odpredict.line_outlook as
select interval_start, line, from_station, to_station, passengers, passengers_p10, passengers_p90, trains,
       passengers_per_train, load_factor, issued_at, towards
from odpredict_store.line_values where outlook and is_newest;

-- Of an interval's band, the part that is chance averages out over the hour, and the rest adds up.
-- The square of the part that is chance is 1.2816² times the mean, as for a Poisson count.
create view odpredict.service_plan as
select distinct on (hour_start, line, towards)
       hour_start, line, towards, from_station as peak_from, to_station as peak_to, passengers::real,
       p90::real as passengers_p90, trains::real, ceil(p90 / planned_per_train)::integer as trains_needed, issued_at
from (
    select interval_start - (interval_start at time zone timezone
                             - date_trunc('hour', interval_start at time zone timezone)) as hour_start,
           line, towards, from_station, to_station, max(issued_at) as issued_at,
           sum(passengers::float8) as passengers, round(sum(trains::float8) * 1000) / 1000 as trains,
           min(planned_per_train) as planned_per_train,
           sum(passengers::float8) + sqrt(1.6425 * sum(passengers::float8) + sum(
               sqrt(greatest((passengers_p90 - passengers) ^ 2 - 1.6425::float8 * passengers, 0))) ^ 2) as p90
    from odpredict_store.line_values cross join (select timezone from odpredict_store.site) site
    where outlook and is_newest
    group by 1, 2, 3, 4, 5) hours
order by hour_start, line, towards, passengers desc, from_station, to_station;

select odpredict_store.describe('service_plan', 'Each line''s busiest section by hour and direction, and the trains for it', '{
    "hour_start": "Start of the hour, today or tomorrow",
    "line": "The line; null where the links name none",
    "towards": "The direction: id of the station at the end of the line",
    "peak_from": "Id of the station at which the busiest section begins",
    "peak_to": "Id of the station at which it ends",
    "passengers": "Expected passengers on that section in the hour",
    "passengers_p90": "High end of their 80% band",
    "trains": "Trains that the timetable has there in the hour; null without one",
    "trains_needed": "The fewest that keep passengers_p90 within plan_load_factor; null without a train''s capacity",
    "issued_at": "The outlook that it comes from"}');

-- Beside the published forecast of stations, as that reaches further ahead than the loads do.
create table odpredict_store.bus_rows (
    slice bigint not null references odpredict_store.slices on delete cascade,
    is_route boolean not null,  -- a bus route from end to end, rather than where passengers board and alight
    from_key smallint not null,
    to_key smallint not null,
    passengers real not null,
    buses integer not null,
    fleet integer not null
);
create index on odpredict_store.bus_rows (slice);

create view odpredict_store.bus_values as
select s.interval_start, a.station_id as from_station, b.station_id as to_station, r.passengers, r.buses, r.fleet,
       s.issued_at, case when s.outlook then 'outlook' else 'forecast' end as source, r.is_route
from odpredict_store.bus_rows r
join odpredict_store.slices s on s.id = r.slice
join odpredict_store.stations a on a.key = r.from_key
join odpredict_store.stations b on b.key = r.to_key
where s.id = (select id from odpredict_store.slices n
              where n.target = 'stations' and n.outlook in (false, true) and n.interval_start = s.interval_start
                and n.published
              order by n.issued_at desc, n.outlook limit 1);

create view odpredict.displaced as
select interval_start, from_station, to_station, passengers, buses, issued_at, source
from odpredict_store.bus_values where not is_route;

create view odpredict.bus_plan as
select interval_start, from_station, to_station, passengers, buses, fleet, issued_at, source
from odpredict_store.bus_values where is_route;

create table odpredict_store.scenarios (
    id integer generated always as identity primary key,
    name text not null unique,
    issued_at timestamptz not null,
    created_at timestamptz not null default now(),
    starts timestamptz not null,
    ends timestamptz not null,
    summary text not null default ''
);

create view odpredict.scenarios as
select name as scenario, issued_at, created_at, starts as start, ends as "end", summary from odpredict_store.scenarios;

select odpredict_store.describe('scenarios', 'One row for each what-if that is kept', '{
    "scenario": "The name under which it was stored",
    "issued_at": "It rests on what was known at this time",
    "created_at": "When it was worked out",
    "start": "Start of the first interval that it has",
    "end": "End of the last",
    "summary": "What the command printed"}');

-- Each array has the entries of all stations, and then their exits.
create table odpredict_store.scenario_station_rows (
    scenario integer not null references odpredict_store.scenarios on delete cascade,
    interval_start timestamptz not null,
    model text not null,
    mean real[] not null, p10 real[] not null, p90 real[] not null,
    mean_before real[] not null, p10_before real[] not null, p90_before real[] not null,
    primary key (scenario, interval_start)
);

create view odpredict.scenario_stations as
select c.name as scenario, r.interval_start, st.station_id as station,
       nullif(v.entries, 'NaN') as entries, nullif(v.exits, 'NaN') as exits,
       nullif(v.e10, 'NaN') as entries_p10, nullif(v.e90, 'NaN') as entries_p90,
       nullif(v.x10, 'NaN') as exits_p10, nullif(v.x90, 'NaN') as exits_p90, c.issued_at, r.model,
       nullif(v.entries_b, 'NaN') as entries_before, nullif(v.exits_b, 'NaN') as exits_before,
       nullif(v.e10_b, 'NaN') as entries_p10_before, nullif(v.e90_b, 'NaN') as entries_p90_before,
       nullif(v.x10_b, 'NaN') as exits_p10_before, nullif(v.x90_b, 'NaN') as exits_p90_before
from odpredict_store.scenarios c
join odpredict_store.scenario_station_rows r on r.scenario = c.id
cross join lateral (select cardinality(r.mean) / 2 as n) stations
cross join lateral unnest(
    r.mean[:n], r.mean[n + 1:], r.p10[:n], r.p90[:n], r.p10[n + 1:], r.p90[n + 1:],
    r.mean_before[:n], r.mean_before[n + 1:], r.p10_before[:n], r.p90_before[:n], r.p10_before[n + 1:], r.p90_before[n + 1:]
) with ordinality as v (entries, exits, e10, e90, x10, x90, entries_b, exits_b, e10_b, e90_b, x10_b, x90_b, place)
join odpredict_store.stations st on st.key = v.place - 1
where v.entries <> 'NaN' or v.exits <> 'NaN';

select odpredict_store.describe('scenario_stations', 'Entries and exits with and without the events of each what-if', '{
    "scenario": "The name of the what-if",
    "interval_start": "Start of the interval that is forecast",
    "station": "Id of the station",
    "entries": "Expected entries with the events; null if the site has no data on entries",
    "exits": "Expected exits with the events; null if the site has no data on exits",
    "entries_p10": "Low end of the 80% band for entries",
    "entries_p90": "High end of the 80% band for entries",
    "exits_p10": "Low end of the 80% band for exits",
    "exits_p90": "High end of the 80% band for exits",
    "issued_at": "It rests on what was known at this time",
    "model": "profile or blend",
    "entries_before": "entries without the events",
    "exits_before": "exits without the events",
    "entries_p10_before": "entries_p10 without the events",
    "entries_p90_before": "entries_p90 without the events",
    "exits_p10_before": "exits_p10 without the events",
    "exits_p90_before": "exits_p90 without the events"}');

create table odpredict_store.scenario_line_rows (
    scenario integer not null references odpredict_store.scenarios on delete cascade,
    interval_start timestamptz not null,
    layout integer not null references odpredict_store.line_layouts,
    passengers real[] not null, p10 real[] not null, p90 real[] not null,
    trains real[] not null, load_factors real[] not null,
    passengers_before real[] not null, p10_before real[] not null, p90_before real[] not null,
    trains_before real[] not null, load_factors_before real[] not null,
    primary key (scenario, interval_start)
);

create view odpredict.scenario_lines as
select c.name as scenario, r.interval_start, v.line, a.station_id as from_station, b.station_id as to_station,
       v.passengers, v.p10 as passengers_p10, v.p90 as passengers_p90, nullif(v.trains, 'NaN') as trains,
       v.passengers / nullif(nullif(v.trains, 'NaN'), 0) as passengers_per_train,
       nullif(v.factor, 'NaN') as load_factor, c.issued_at, t.station_id as towards,
       v.passengers_b as passengers_before, v.p10_b as passengers_p10_before, v.p90_b as passengers_p90_before,
       nullif(v.trains_b, 'NaN') as trains_before,
       v.passengers_b / nullif(nullif(v.trains_b, 'NaN'), 0) as passengers_per_train_before,
       nullif(v.factor_b, 'NaN') as load_factor_before
from odpredict_store.scenarios c
join odpredict_store.scenario_line_rows r on r.scenario = c.id
join odpredict_store.line_layouts l on l.id = r.layout
cross join lateral unnest(
    l.from_keys, l.to_keys, l.lines, l.towards,
    r.passengers, r.p10, r.p90, r.trains, r.load_factors,
    r.passengers_before, r.p10_before, r.p90_before, r.trains_before, r.load_factors_before
) as v (from_key, to_key, line, towards,
        passengers, p10, p90, trains, factor, passengers_b, p10_b, p90_b, trains_b, factor_b)
join odpredict_store.stations a on a.key = v.from_key
join odpredict_store.stations b on b.key = v.to_key
join odpredict_store.stations t on t.key = v.towards;

select odpredict_store.describe(view_name, summary, '{
    "scenario": "The name of the what-if",
    "interval_start": "Start of the interval that is forecast",
    "line": "The line; null where the links name none",
    "from_station": "Id of the station that the trains leave",
    "to_station": "Id of their next stop",
    "passengers": "Expected passengers on the line''s trains that leave from_station in the interval",
    "passengers_p10": "Low end of their 80% band",
    "passengers_p90": "High end of their 80% band",
    "trains": "The hour''s trains, shared evenly among its intervals; 0 where closed, and null without a timetable",
    "passengers_per_train": "passengers over trains; null without trains",
    "load_factor": "passengers over what those trains hold, or else over the link''s capacity; null without either",
    "issued_at": "It rests on what was known at this time",
    "towards": "The direction: id of the station at the end of the line",
    "horizon": "1 is the interval that starts at issued_at, 2 the next",
    "passengers_before": "passengers without the events",
    "passengers_p10_before": "passengers_p10 without the events",
    "passengers_p90_before": "passengers_p90 without the events",
    "trains_before": "trains without the events",
    "passengers_per_train_before": "passengers_per_train without the events",
    "load_factor_before": "load_factor without the events"}')
from (values
    ('line_forecast', 'The newest published forecast of passengers on each line, by section and direction'),
    ('line_outlook', 'Passengers on each line today and tomorrow, from the newest nightly outlook'),
    ('scenario_lines', 'Passengers on each line with and without the events of each what-if')
) as views (view_name, summary);

create table odpredict_store.scenario_bus_rows (
    scenario integer not null references odpredict_store.scenarios on delete cascade,
    interval_start timestamptz not null,
    is_before boolean not null,
    is_route boolean not null,
    from_key smallint not null,
    to_key smallint not null,
    passengers real not null,
    buses integer not null,
    fleet integer not null
);
create index on odpredict_store.scenario_bus_rows (scenario);

create view odpredict_store.scenario_bus_values as
select c.name as scenario, r.interval_start, a.station_id as from_station, b.station_id as to_station, c.issued_at,
       r.is_route,
       sum(passengers * (not is_before)::integer)::real as passengers,
       sum(buses * (not is_before)::integer)::integer as buses,
       sum(fleet * (not is_before)::integer)::integer as fleet,
       sum(passengers * is_before::integer)::real as passengers_before,
       sum(buses * is_before::integer)::integer as buses_before,
       sum(fleet * is_before::integer)::integer as fleet_before
from odpredict_store.scenarios c
join odpredict_store.scenario_bus_rows r on r.scenario = c.id
join odpredict_store.stations a on a.key = r.from_key
join odpredict_store.stations b on b.key = r.to_key
group by 1, 2, 3, 4, 5, 6;

create view odpredict.scenario_displaced as
select scenario, interval_start, from_station, to_station, passengers, buses, issued_at, passengers_before, buses_before
from odpredict_store.scenario_bus_values where not is_route;

create view odpredict.scenario_bus_plan as
select scenario, interval_start, from_station, to_station, passengers, buses, fleet, issued_at,
       passengers_before, buses_before, fleet_before
from odpredict_store.scenario_bus_values where is_route;

select odpredict_store.describe(view_name, summary, '{
    "scenario": "The name of the what-if",
    "interval_start": "Start of the interval in which they board the bus",
    "buses": "Departures in the interval that seat those passengers",
    "fleet": "Vehicles that keep up those departures, there and back; the larger of a route''s two serves both ways",
    "issued_at": "It rests on what was known at this time",
    "source": "forecast or outlook, whichever is the newer",
    "passengers_before": "passengers without the events",
    "buses_before": "buses without the events",
    "fleet_before": "fleet without the events"}'::jsonb || case when view_name like '%displaced' then '{
    "from_station": "Id of the station at which they need a bus",
    "to_station": "Id of the station at which they leave it",
    "passengers": "Expected passengers"}'::jsonb else '{
    "from_station": "Id of the station at which the bus route begins",
    "to_station": "Id of the station at which it ends",
    "passengers": "Expected passengers at the route''s busiest point"}' end)
from (values
    ('displaced', 'Those whom a closure leaves without a train, by the stations between which they need a bus'),
    ('bus_plan', 'The buses that a closure needs in each direction, if they call at all its stations'),
    ('scenario_displaced', 'Those who need a bus, with and without the events of each what-if'),
    ('scenario_bus_plan', 'The buses for each direction, with and without the events of each what-if')
) as views (view_name, summary);
