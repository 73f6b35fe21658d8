-- What the quality checks find in the counts. Loading derives these tables.
create table odpredict_store.verdicts (
    feed text not null check (feed in ('gates', 'cards')),
    judged_on date not null,           -- the service day whose records led to it
    reason text not null,
    station smallint,                  -- null for the whole network
    starts timestamptz not null,
    ends timestamptz not null,
    noticed timestamptz not null,      -- the interval whose records reveal it: earlier forecasts could not know
    factor double precision not null,  -- the counts over the usual
    measure smallint                   -- 0 for entries, 1 for exits, null for both
);
create index on odpredict_store.verdicts (feed, judged_on);
create index on odpredict_store.verdicts (ends);
create index on odpredict_store.verdicts (starts) where reason in ('level_shift', 'level_return');

-- Gate counts that rest on later rows, as the zeros between two quiet ones do. No forecast knows them before those.
create table odpredict_store.hindsight (
    interval_number integer not null,
    station smallint,                  -- null for all
    revealed_by integer not null       -- the interval of those rows
);
create index on odpredict_store.hindsight (interval_number);

-- A row for each run of consecutive intervals.
create table odpredict_store.suspect_counts (
    feed text not null check (feed in ('gates', 'cards')),
    judged_on date not null,
    reason text not null,
    station smallint not null,
    measure text not null check (measure in ('entries', 'exits')),
    starts timestamptz not null,
    counts double precision[] not null,
    usual double precision[] not null
);
create index on odpredict_store.suspect_counts (feed, judged_on);

create view odpredict.suspect_counts as
select starts + make_interval(mins => interval_minutes * (place::integer - 1)) as interval_start,
       station_id as station, measure, cell.value::numeric, round(nullif(cell.usual, 'NaN')::numeric, 1) as usual,
       reason, feed
from odpredict_store.suspect_counts suspect
join odpredict_store.stations on key = suspect.station
cross join odpredict_store.site
cross join unnest(suspect.counts, suspect.usual) with ordinality as cell (value, usual, place);

select odpredict_store.describe('suspect_counts', 'Recorded counts that cannot be true. Models and scores do without them', '{
    "interval_start": "The start of the interval",
    "station": "The station''s id. For an od file, the origin",
    "measure": "entries or exits",
    "value": "The count as recorded",
    "usual": "The median of the last like days; null if there were none",
    "reason": "impossible, spike, cumulative, doubled, time_shifted, stuck or swapped",
    "feed": "gates for counts files; cards for taps, trips and od"}');
