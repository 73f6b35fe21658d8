-- The ledger of files and what each one held. The tables of actuals are derived from these, and can be again.
-- A column named interval_number counts the site's intervals from 1970.

create table odpredict_store.files (
    id bigint generated always as identity primary key,
    name text not null,
    kind text not null,
    checksum text not null,
    loaded_at timestamptz not null default now(),
    first_date date,
    last_date date,
    status text not null check (status in ('loaded', 'refused', 'replaced', 'withdrawn')),
    rows_read bigint not null default 0,
    rows_skipped bigint not null default 0,
    rows_rejected bigint not null default 0,
    unknown_names text,
    notes text[] not null default '{}'
);
create index on odpredict_store.files (checksum);
create index on odpredict_store.files (kind, loaded_at);

create table odpredict_store.rejections (
    file_id bigint not null references odpredict_store.files on delete cascade,
    reason text not null,
    row_numbers bigint[] not null
);
create index on odpredict_store.rejections (file_id);

-- What the inbox held when it was last looked at, so that only new files are opened.
create table odpredict_store.inbox_files (
    kind text not null,
    path text not null,
    stamp text not null,      -- its size and time
    context text not null,    -- a digest of the settings and stations with which it was read
    file_id bigint not null references odpredict_store.files on delete cascade,
    primary key (kind, path)
);
create index on odpredict_store.inbox_files (file_id);

-- The accepted rows of stations, links, calendar and events.
create table odpredict_store.listings (
    file_id bigint not null references odpredict_store.files,
    kind text not null,
    rows jsonb not null,
    primary key (kind, file_id)
);

-- The accepted rows of taps, trips, od and counts, as packed arrays.
create table odpredict_store.records (
    file_id bigint not null references odpredict_store.files,
    kind text not null,
    interval_number integer not null,
    size integer not null,
    entries integer not null,    -- how many of them are not exit taps
    has_cards boolean not null,
    data bytea                   -- null once sealed: the tallies are then all that is left
);
alter table odpredict_store.records alter data set storage external;
create index on odpredict_store.records (kind, interval_number);
create index on odpredict_store.records (file_id);
create index on odpredict_store.records (file_id) where has_cards;

-- The intervals for which a file speaks, so that no record there means zero. Each lies within one service day.
create table odpredict_store.coverage (
    file_id bigint not null references odpredict_store.files,
    kind text not null,
    first integer not null,
    stop integer not null,
    is_cut_short boolean not null   -- the file ends in the middle of a row
);
create index on odpredict_store.coverage (first);
create index on odpredict_store.coverage (file_id);

-- What all files of taps, of trips or of od add up to, before one of the three is picked.
create table odpredict_store.tallies (
    kind text not null,
    interval_number integer not null,
    reach integer not null,      -- the latest interval in which one of its trips ends
    entries bigint not null,
    exits bigint not null,
    trips bigint not null,
    filled real not null,        -- how far into the interval its last record lies, from 0 to 1
    counts bytea not null,       -- little-endian int32 [stations, entries and exits]
    cells bytea not null,        -- as in od_cells, but for taps by the interval of the exit
    primary key (kind, interval_number)
);
alter table odpredict_store.tallies alter cells set storage external;
create index on odpredict_store.tallies (kind, reach);

-- Live taps add to these rows many times, and compressing them each time would cost more than the pairing.
alter table odpredict_store.od_cells set (toast_tuple_target = 8160), alter cells set storage external;

-- Who was travelling at the start of an interval. It spares a live file from pairing the last hours again.
create unlogged table odpredict_store.travellers (
    interval_number integer primary key,
    max_trip_minutes integer not null,
    data bytea not null
);
alter table odpredict_store.travellers alter data set storage external;

-- Tells whether the card key is still the same, and nothing about the key.
create table odpredict_store.card_key (
    only_row boolean primary key default true check (only_row),
    fingerprint text not null
);

create view odpredict.stations as
select station_id, name, lat, lon, aliases, opened_on, closed_on, like_station
from odpredict_store.stations
where listed;

select odpredict_store.describe('stations', 'The stations of the network', '{
    "station_id": "The id by which the other views name the station",
    "name": "Its name",
    "lat": "Latitude in degrees",
    "lon": "Longitude in degrees",
    "aliases": "Other names by which files may refer to it",
    "opened_on": "Its first day of service; earlier records are ignored",
    "closed_on": "Its last day of service",
    "like_station": "The station from which a new one takes its first forecasts"
}');

-- Each feed's intervals that have ended, with the keys of the stations that are missing in them.
create view odpredict_store.ended_counts as
select counts.feed, counts.interval_start, counts.source, counts.entries, counts.exits, counts.has_od, masks.masked
from odpredict_store.station_counts counts
cross join odpredict_store.site
cross join lateral (
    select array(
        select station from odpredict_store.gaps
        where lasting and feed = counts.feed and starts <= counts.interval_start
          and ends > counts.interval_start and ends <= counts.interval_start + interval '26 hours'
        union all
        select key from odpredict_store.stations
        where not listed or opened_on > service.day or closed_on < service.day
    ) as masked
    from (select (counts.interval_start at time zone site.timezone - site.day_turns::interval)::date as day) service
    offset 0
) masks
where counts.interval_start <= now() - make_interval(mins => site.interval_minutes)
  and array_position(masks.masked, null) is null;  -- a null station stands for the whole network

create view odpredict.station_actual as
select interval_start, stations.station_id as station, best.entries, best.exits, best.source
from (select distinct interval_start from odpredict_store.station_counts) intervals
cross join lateral (
    select key,
           coalesce(max(entries) filter (where feed = 'gates'), max(entries)) as entries,
           coalesce(max(exits) filter (where feed = 'gates'), max(exits)) as exits,
           min(source) as source  -- "counts" sorts before the other three
    from (
        select feed, source, place - 1 as key, cell.entries, cell.exits
        from odpredict_store.ended_counts counts,
             unnest(counts.entries, counts.exits) with ordinality as cell (entries, exits, place)
        where counts.feed in ('gates', 'cards') and counts.interval_start = intervals.interval_start
          and place - 1 <> all (masked) and (cell.entries is not null or cell.exits is not null)
    ) known
    group by key
) best
join odpredict_store.stations using (key);

select odpredict_store.describe('station_actual', 'Entries and exits as recorded. What is missing has no row', '{
    "interval_start": "The start of the interval",
    "station": "The station''s id",
    "entries": "Passengers who entered; null if unknown",
    "exits": "Passengers who left; null if unknown",
    "source": "counts where the gates gave either number, else taps, trips or od"
}');

create view odpredict.od_actual as
select od.interval_start, origins.station_id as origin, destinations.station_id as destination, pairs.trips
from odpredict_store.ended_counts counts
join odpredict_store.od_cells od using (interval_start)
join odpredict_store.stations origins on origins.key = od.origin
cross join lateral (
    select get_byte(cells, at + 2) + 256 * get_byte(cells, at + 3) as key,
           sum(get_byte(cells, at + 6) + 256 * get_byte(cells, at + 7))::integer as trips
    from (select od.cells || ''::bytea as cells offset 0) unpacked_once, generate_series(0, length(cells) - 8, 8) at
    group by 1
) pairs
join odpredict_store.stations destinations on destinations.key = pairs.key
where counts.feed = 'cards' and counts.has_od and od.origin <> all (masked) and pairs.key <> all (masked);

select odpredict_store.describe('od_actual', 'Trips as recorded. Pairs that are zero or missing have no row', '{
    "interval_start": "The start of the interval in which the trips began",
    "origin": "The id of the station of entry",
    "destination": "The id of the station of exit",
    "trips": "Passengers"
}');

create view odpredict.ingested_files as
select id, name, kind, checksum, loaded_at, first_date, last_date, status,
       rows_read, rows_read - rows_skipped - rows_rejected as rows_loaded, rows_skipped, rows_rejected, notes
from odpredict_store.files;

select odpredict_store.describe('ingested_files', 'Every file that was loaded, and those refused from the inbox', '{
    "id": "For withdraw and --replaces",
    "name": "The file''s name",
    "kind": "What it holds, such as taps or counts",
    "checksum": "SHA-256 of its content",
    "loaded_at": "When it was first loaded",
    "first_date": "The first service day in it",
    "last_date": "The last service day in it",
    "status": "loaded, refused, replaced or withdrawn",
    "rows_read": "Rows that are not empty: the sum of the next three",
    "rows_loaded": "Rows that were taken",
    "rows_skipped": "Rows that a filter left out, and duplicates",
    "rows_rejected": "Rows that could not be used",
    "notes": "What loading had to say about it, or why it was refused"
}');

create view odpredict.rejected_rows as
select file_id, row_number, reason
from odpredict_store.rejections, unnest(row_numbers) as row_number;

select odpredict_store.describe('rejected_rows', 'Rows that could not be used. Loading the file again retries them', '{
    "file_id": "The id in ingested_files",
    "row_number": "The row''s line in the file, from 1, counting the header",
    "reason": "What is wrong with it; never a card number"
}');
