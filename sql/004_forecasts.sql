create table odpredict_store.versions (
    id bigint generated always as identity primary key,
    training uuid not null,            -- shared by the versions that were trained together
    model text not null,
    trained_until timestamptz not null,
    created_at timestamptz not null default clock_timestamp(),
    device text not null,
    validation_rmse double precision,
    accepted boolean not null,         -- whether issues may use it; an operator can change this
    passed boolean not null,           -- whether validation accepted it
    note text not null,
    config jsonb not null,
    weights bytea not null,
    checksum bytea not null
);
alter table odpredict_store.versions alter weights set storage external;

create table odpredict_store.runs (
    issued_at timestamptz primary key,
    mode text not null check (mode in ('live', 'backfill')),
    started_at timestamptz not null,
    finished_at timestamptz,           -- null until the other models and the section loads are written too
    status text not null check (status in ('ok', 'degraded', 'failed')),
    reason text,
    version_ids bigint[] not null default '{}',
    software_version text not null
);

-- Forecasts expire a shelf at a time. A shelf holds what was written in one week, so a backfill of old days is kept as
-- long as a live forecast. The published horizon 1 is on a main shelf and everything else on an extra one.
create table odpredict_store.shelves (
    id integer generated always as identity primary key,
    kind text not null check (kind in ('main', 'extra')),
    week date not null,
    unique (kind, week)
);

-- One model's forecast of one target for one interval.
create table odpredict_store.slices (
    id bigint generated always as identity primary key,
    shelf integer not null references odpredict_store.shelves on delete cascade,
    target text not null check (target in ('od', 'stations', 'sections')),
    outlook boolean not null,
    interval_start timestamptz not null,
    issued_at timestamptz not null,
    horizon integer not null,          -- for an outlook, 1 is the service day of the issue and 2 the next
    model text not null,
    published boolean not null,
    status text not null,
    unique (target, outlook, interval_start, issued_at, model)
);
create index on odpredict_store.slices (issued_at);
create index on odpredict_store.slices (shelf);

-- Arrays are indexed by the station's key + 1, and NaN is no forecast.
create table odpredict_store.station_rows (
    slice bigint primary key references odpredict_store.slices on delete cascade,
    entries real[] not null,
    exits real[] not null,
    entries_p10 real[],
    entries_p90 real[],
    exits_p10 real[],
    exits_p90 real[],
    usual_entries real[],              -- the profile, beside a published forecast
    usual_exits real[]
);

-- trips holds codes on a logarithmic scale, which halves the size and errs by 0.03% at most: see decode_trips.
-- The partition of shelf N is od_rows_N.
create table odpredict_store.od_rows (
    slice bigint not null,
    shelf integer not null,
    origin smallint not null,
    trips smallint[] not null,
    p10 smallint[],
    p90 smallint[]
) partition by list (shelf);
create index on odpredict_store.od_rows (slice, origin);
do $$ begin
    alter table odpredict_store.od_rows
        alter trips set storage main, alter trips set compression lz4,
        alter p10 set compression lz4, alter p90 set compression lz4;
exception when feature_not_supported then null;  -- a server built without lz4 keeps its slower default
end $$;

create function odpredict_store.decode_trips(code smallint) returns real
language sql immutable parallel safe
return ((exp(code / 2048::float8) - 1) / 100)::real;

create view odpredict_store.ranked_slices as
select *, published and issued_at = (
           select max(issued_at) from odpredict_store.slices n
           where (n.target, n.outlook, n.interval_start) = (s.target, s.outlook, s.interval_start) and n.published) as is_newest
from odpredict_store.slices s;

create view odpredict_store.newest_slices as select * from odpredict_store.ranked_slices where is_newest;

-- The long form of every slice. "offset 0" makes each row one index lookup, and || unpacks each array only once.
create view odpredict_store.od_values as
select s.*, o.station_id as origin, d.station_id as destination,
       odpredict_store.decode_trips(r.trips[d.key + 1]) as trips,
       case when r.p10 is not null
            then least(r.p10[d.key + 1], odpredict_store.decode_trips(r.trips[d.key + 1])) end as trips_p10,
       case when r.p90 is not null
            then greatest(r.p90[d.key + 1], odpredict_store.decode_trips(r.trips[d.key + 1])) end as trips_p90
from odpredict_store.ranked_slices s
cross join odpredict_store.stations o
cross join lateral (
    select trips || '{}'::smallint[] as trips,
           case when p10 is not null then p10 || '{}'::smallint[] end as p10,
           case when p90 is not null then p90 || '{}'::smallint[] end as p90
    from odpredict_store.od_rows where (shelf, slice, origin) = (s.shelf, s.id, o.key) offset 0) r
join odpredict_store.stations d on r.trips[d.key + 1] > 0
where s.target = 'od';

create view odpredict_store.station_values as
select s.*, st.key, st.station_id as station,
       nullif(v.entries, 'NaN') as entries, nullif(v.exits, 'NaN') as exits,
       nullif(v.entries_p10, 'NaN') as entries_p10, nullif(v.entries_p90, 'NaN') as entries_p90,
       nullif(v.exits_p10, 'NaN') as exits_p10, nullif(v.exits_p90, 'NaN') as exits_p90,
       nullif(v.usual_entries, 'NaN') as usual_entries, nullif(v.usual_exits, 'NaN') as usual_exits
from odpredict_store.ranked_slices s
join odpredict_store.station_rows r on r.slice = s.id
cross join lateral unnest(r.entries, r.exits, r.entries_p10, r.entries_p90, r.exits_p10, r.exits_p90,
                          r.usual_entries, r.usual_exits) with ordinality
    as v (entries, exits, entries_p10, entries_p90, exits_p10, exits_p90, usual_entries, usual_exits, place)
join odpredict_store.stations st on st.key = v.place - 1
where s.target = 'stations' and (v.entries <> 'NaN' or v.exits <> 'NaN');

create view odpredict.od_forecast_history as
select interval_start, origin, destination, trips, trips_p10, trips_p90, issued_at, horizon, model, status, published
from odpredict_store.od_values where not outlook;

create view odpredict.od_forecast as
select interval_start, origin, destination, trips, trips_p10, trips_p90, issued_at, horizon, model, status
from odpredict_store.od_values where not outlook and is_newest;

create view odpredict.od_outlook as
select interval_start, origin, destination, trips, trips_p10, trips_p90, issued_at, model
from odpredict_store.od_values where outlook and is_newest;

create view odpredict.station_forecast_history as
select interval_start, station, entries, exits, entries_p10, entries_p90, exits_p10, exits_p90,
       issued_at, horizon, model, status, published
from odpredict_store.station_values where not outlook;

create view odpredict.station_forecast as
select interval_start, station, entries, exits, entries_p10, entries_p90, exits_p10, exits_p90,
       issued_at, horizon, model, status
from odpredict_store.station_values where not outlook and is_newest;

create view odpredict.station_outlook as
select interval_start, station, entries, exits, entries_p10, entries_p90, exits_p10, exits_p90, issued_at, model
from odpredict_store.station_values where outlook and is_newest;

create view odpredict.forecast_runs as
select issued_at, mode, started_at, finished_at, status, reason, version_ids, software_version
from odpredict_store.runs;

create view odpredict.model_versions as
select id, model, trained_until, device, validation_rmse,
       accepted and not exists (
           select from odpredict_store.versions newer
           where newer.model = v.model and newer.accepted and (newer.trained_until, newer.id) > (v.trained_until, v.id)
       ) as published,
       accepted, note, created_at
from odpredict_store.versions v;

create table odpredict_store.accuracy (
    service_date date not null,
    mode text not null,
    target text not null,
    model text not null,
    horizon integer not null,
    published boolean not null,
    cells bigint not null,
    rmse double precision,
    mae double precision,
    wmape double precision,
    bias double precision,
    coverage double precision,
    primary key (service_date, mode, target, model, horizon)
);

-- What a day's actuals and forecasts were when it was scored, so that a change has it scored again.
create table odpredict_store.scored_days (
    service_date date primary key,
    actuals text not null,
    newest_slice bigint not null
);

create view odpredict.forecast_accuracy as
select service_date, mode, target, model, horizon, rmse, mae, wmape, bias, coverage, published, cells
from odpredict_store.accuracy;

select odpredict_store.describe(view_name, summary, '{
    "interval_start": "Start of the interval that is forecast",
    "origin": "Id of the station of entry",
    "destination": "Id of the station of exit",
    "station": "Id of the station",
    "trips": "Expected trips that enter in the interval; pairs forecast as zero have no row",
    "trips_p10": "Low end of the 80% band for trips",
    "trips_p90": "High end of the 80% band for trips",
    "entries": "Expected entries; null if the site has no data on entries",
    "exits": "Expected exits; null if the site has no data on exits",
    "entries_p10": "Low end of the 80% band for entries",
    "entries_p90": "High end of the 80% band for entries",
    "exits_p10": "Low end of the 80% band for exits",
    "exits_p90": "High end of the 80% band for exits",
    "issued_at": "The interval boundary at which the forecast was issued",
    "horizon": "1 is the interval that starts at issued_at, 2 the next",
    "model": "profile, pianet, hybrid_glm, residual or blend",
    "status": "ok, or degraded: forecast_runs has the reason",
    "published": "True for the forecast that users were given, false for the other models"}')
from (values
    ('od_forecast', 'The newest published forecast of trips for each interval and pair of stations'),
    ('od_forecast_history', 'Every issue and horizon of the published OD forecast, and horizon 1 of the other models'),
    ('od_outlook', 'Trips for every interval of today and tomorrow, from the newest nightly outlook'),
    ('station_forecast', 'The newest published forecast of entries and exits for each interval and station'),
    ('station_forecast_history',
     'Every issue and horizon of the published station forecast, and horizon 1 of the other models'),
    ('station_outlook', 'Entries and exits for every interval of seven days, from the newest nightly outlook')
) as views (view_name, summary);

select odpredict_store.describe('forecast_runs', 'One row for each issue', '{
    "issued_at": "The interval boundary at which the forecast was issued",
    "mode": "live if it was made at its own time, else backfill",
    "started_at": "When the work began",
    "finished_at": "When the last of its rows was written",
    "status": "ok, degraded or failed",
    "reason": "Why it is degraded or failed",
    "version_ids": "The model versions used; empty for the profile alone",
    "software_version": "The version of odpredict that made it"}');

select odpredict_store.describe('model_versions', 'Every trained model that is kept', '{
    "id": "The id that odpredict models promote takes",
    "model": "pianet, hybrid_glm, residual or blend",
    "trained_until": "It learned from what was known at this time, and serves only issues from then on",
    "device": "What it was trained on: cpu or cuda",
    "validation_rmse": "Its error on the validation days",
    "published": "True for the newest accepted version of each model",
    "accepted": "Whether issues may use it",
    "note": "Why it was or was not accepted",
    "created_at": "When its training ended"}');

select odpredict_store.describe('forecast_accuracy', 'Errors of stored forecasts against actuals, by service day', '{
    "service_date": "The service day that was forecast",
    "mode": "live, backfill or outlook",
    "target": "od, entries or exits",
    "model": "profile, pianet, hybrid_glm, residual or blend",
    "horizon": "Intervals ahead, from 1; for an outlook, days ahead, where 1 is the day of the issue",
    "rmse": "Root mean squared error over all cells, zeros included",
    "mae": "Mean absolute error",
    "wmape": "Sum of absolute errors over the sum of actuals",
    "bias": "Mean of forecast minus actual",
    "coverage": "Share of actuals from p10 to p90, among cells forecast at 20 or more",
    "published": "Whether any of these forecasts was the published one",
    "cells": "How many values were scored"}');
