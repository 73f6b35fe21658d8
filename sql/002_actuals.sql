-- What happened, in the form that snapshots and views read. Loading derives it from the records.

create table odpredict_store.stations (
    key smallint primary key check (key >= 0),  -- dense, from 0: the station's place in every array
    station_id text not null unique,
    name text not null,
    lat double precision,
    lon double precision,
    aliases text[] not null default '{}',
    opened_on date,
    closed_on date,
    like_station text,
    listed boolean not null default true        -- keys are never reused, so a withdrawn station stays, unlisted
);

-- A row for each direction and line.
create table odpredict_store.links (
    from_key smallint not null references odpredict_store.stations,
    to_key smallint not null references odpredict_store.stations,
    line text,
    minutes real,
    capacity real
);

-- A row for each interval that a feed covers. The cards feed has one for every interval of a covered day.
create table odpredict_store.station_counts (
    feed text not null check (feed in ('gates', 'cards')),
    interval_start timestamptz not null,
    source text not null check (source in ('counts', 'taps', 'trips', 'od')),
    entries integer[] not null,               -- at key + 1; null, or beyond the end, is missing
    exits integer[] not null,
    parts smallint not null default 1,        -- equal parts of the interval in steps, of 5 minutes or more
    steps bytea not null,                     -- little-endian int32 [parts, stations, entries and exits]; -1 is missing
    has_od boolean not null default false,    -- od_cells is complete for this interval, so an absent cell is zero
    longest_lag integer not null default 0,   -- the largest lag among the interval's cells
    changed_at timestamptz not null default now(),
    primary key (feed, interval_start)
);

-- Trips by entry interval. A cell is four little-endian uint16: origin, destination, lag, trips. The lag counts the
-- intervals from entry to exit (0 if the exit is unknown). A pair may have several cells.
create table odpredict_store.od_cells (
    interval_start timestamptz not null,
    origin smallint not null,
    cells bytea not null,
    primary key (interval_start, origin)
);

-- Silences that are a fault of the feed, and so missing rather than zero.
create table odpredict_store.gaps (
    feed text not null check (feed in ('gates', 'cards')),
    station smallint,                  -- null for the whole network
    starts timestamptz not null,
    ends timestamptz not null,
    noticed timestamptz not null,      -- the interval whose records reveal it: earlier forecasts could not know
    lasting boolean not null           -- a short one is kept from the models' inputs, but is zero in views and scores
);
create index on odpredict_store.gaps (ends);

-- Every value that was ever known for an hour. The best is, for each measure: an observation over a forecast, then a
-- file over the API, then the newest.
create table odpredict_store.weather_values (
    time timestamptz not null,         -- the start of the hour; rain is what falls from then on
    known_at timestamptz not null,
    is_forecast boolean not null,
    file_id bigint,                    -- null for the API
    temperature_c real, precipitation_mm real, aqi real, pm25 real, pm10 real, so2 real, no2 real, o3 real, co real
);
create index on odpredict_store.weather_values (time);

create table odpredict_store.calendar (
    date date primary key,
    kind text not null check (kind in ('holiday', 'workday', 'exclude')),
    name text
);

create table odpredict_store.events (
    starts timestamptz not null,
    ends timestamptz not null,
    station smallint not null references odpredict_store.stations,
    to_station smallint references odpredict_store.stations,   -- set when the event is on a link
    kind text not null check (kind in ('closed', 'unreliable', 'crowd')),
    name text,
    attendance integer
);
