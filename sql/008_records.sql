-- Records: fractions, readings, ids of taps, and the trips of sealed days at five minutes.

alter table odpredict_store.files
    add turn bigint,          -- its place in the order of loading. At first its id; loading it again draws a later one
    add reading jsonb,        -- the layouts with which it was read
    add absent text check (absent in ('zero', 'missing')),
    add binned_by text check (binned_by in ('entry', 'exit')),
    add seems_by_exit boolean not null default false,   -- so its trips are held back until binned_by is set
    add has_fractions boolean not null default false,
    add rows_repeated bigint not null default 0;        -- of rows_skipped, those that are stored but count elsewhere
update odpredict_store.files set turn = id;
create index on odpredict_store.files (name);

comment on column odpredict_store.weather_values.file_id is 'The turn of the file';

alter table odpredict_store.records
    add added_at timestamptz not null default now(),
    add has_lost_key boolean not null default false,   -- its card hashes cannot be compared with newer ones
    add ids bytea,          -- little-endian uint64, a digest of each tap's record_id; 0 is none
    add superseded bytea;   -- little-endian uint32, the places of the taps whose id was sent again
alter table odpredict_store.records alter ids set storage external;
update odpredict_store.records set added_at = loaded_at from odpredict_store.files where id = file_id;
create index on odpredict_store.records (added_at);

-- The planner's samples would keep card hashes in pg_stats. Setting the type anew drops those that it has.
alter table odpredict_store.records
    alter data type bytea, alter data set storage external, alter data set statistics 0, alter ids set statistics 0;
alter table odpredict_store.travellers alter data type bytea, alter data set storage external, alter data set statistics 0;

-- For counts whose absent rows are zero: 2 * key for each station whose entries the file has, and one more for exits.
alter table odpredict_store.coverage add measures integer[];

-- What the taps of sealed days add up to, as in tallies, but for every five minutes since 1970.
create table odpredict_store.sealed_taps (
    step integer primary key,
    filled real not null,
    counts bytea not null,
    size integer not null,   -- the number of cells
    cells bytea not null     -- compressed
);
alter table odpredict_store.sealed_taps alter cells set storage external;

drop view odpredict.station_actual, odpredict.od_actual, odpredict_store.ended_counts;

alter table odpredict_store.station_counts
    alter entries type double precision[],
    alter exits type double precision[],
    add fractional boolean not null default false;   -- steps holds float64 in place of int32

do $$ begin
    alter table odpredict_store.station_counts
        alter entries set compression lz4, alter exits set compression lz4, alter steps set compression lz4;
exception when feature_not_supported then null;  -- a server built without lz4 keeps its slower default
end $$;

-- The passengers in rows of counts whose station is missing in that interval, for want of another row.
create table odpredict_store.held_back (
    interval_number integer primary key,
    entries double precision not null,
    exits double precision not null
);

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

-- PostgreSQL rounds only numeric to decimals, and passengers are floating point in every view.
create or replace function odpredict.round(value double precision, decimals integer) returns numeric
language sql immutable parallel safe
return pg_catalog.round(value::numeric, decimals);

comment on function odpredict.round is 'Rounds passengers to so many decimals';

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
    "entries": "Passengers who entered, with a fraction only if the file had one; null if unknown",
    "exits": "Passengers who left, with a fraction only if the file had one; null if unknown",
    "source": "counts where the gates gave either number, else taps, trips or od"
}');

-- A cell whose destination has its highest bit set holds ten-thousandths of a trip.
create view odpredict.od_actual as
select od.interval_start, origins.station_id as origin, destinations.station_id as destination,
       pairs.units / 10000::float8 as trips
from odpredict_store.ended_counts counts
join odpredict_store.od_cells od using (interval_start)
join odpredict_store.stations origins on origins.key = od.origin
cross join lateral (
    select get_byte(cells, at + 2) + 256 * (get_byte(cells, at + 3) & 127) as key,
           sum((get_byte(cells, at + 6) + 256 * get_byte(cells, at + 7))
               * case when get_byte(cells, at + 3) < 128 then 10000 else 1 end) as units
    from (select od.cells || ''::bytea as cells offset 0) unpacked_once, generate_series(0, length(cells) - 8, 8) at
    group by 1
) pairs
join odpredict_store.stations destinations on destinations.key = pairs.key
where counts.feed = 'cards' and counts.has_od and od.origin <> all (masked) and pairs.key <> all (masked);

select odpredict_store.describe('od_actual', 'Trips as recorded. Pairs that are zero or missing have no row', '{
    "interval_start": "The start of the interval in which the trips began",
    "origin": "The id of the station of entry",
    "destination": "The id of the station of exit",
    "trips": "Passengers, with a fraction only if the file had one"
}');

create or replace view odpredict.ingested_files as
select id, name, kind, checksum, loaded_at, first_date, last_date, status,
       rows_read, rows_read - rows_skipped - rows_rejected as rows_loaded, rows_skipped, rows_rejected, notes,
       has_fractions
from odpredict_store.files;

comment on column odpredict.ingested_files.has_fractions is 'True if any of its counts or trips is not a whole number';
