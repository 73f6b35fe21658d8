-- Reference data: more about stations, links, days and events, and views of them all.
alter table odpredict_store.listings rename to reference_rows;

alter table odpredict_store.stations
    add daily_entries real,
    add merged_into smallint;  -- the key of the station that has taken over its records and names

alter table odpredict_store.links add walk boolean;  -- null is false

alter table odpredict_store.calendar add service_end time, alter kind drop not null;

alter table odpredict_store.events
    add category text,
    add known_at timestamptz,  -- null is always
    add line text,
    add factor real,
    alter station drop not null,
    drop constraint events_kind_check,
    add check (kind in ('closed', 'unreliable', 'crowd', 'adjust'));

-- What the settings' country says, for the view alone: forecasts ask the holidays package themselves.
create table odpredict_store.public_holidays (
    date date primary key,
    kind text not null check (kind in ('holiday', 'workday')),
    name text
);
alter table odpredict_store.site add holidays_from text;  -- the settings and package version that they came from

create or replace view odpredict.stations as
select station_id, name, lat, lon, aliases, opened_on, closed_on, like_station, daily_entries
from odpredict_store.stations
where listed;

comment on column odpredict.stations.daily_entries is 'A planner''s estimate for a station that is yet to open';

create view odpredict.links as
select a.station_id as from_station, b.station_id as to_station, l.line, l.minutes, l.capacity,
       not exists (
           select from odpredict_store.links back
           where (back.from_key, back.to_key) = (l.to_key, l.from_key) and back.line is not distinct from l.line
       ) as one_way,
       coalesce(l.walk, false) as walk
from odpredict_store.links l
join odpredict_store.stations a on a.key = l.from_key and a.listed
join odpredict_store.stations b on b.key = l.to_key and b.listed;

select odpredict_store.describe('links', 'The links between stations: a row for each direction and line', '{
    "from_station": "Id of the station at which it begins",
    "to_station": "Id of the station at which it ends",
    "line": "The line that runs on it; null where the file names none",
    "minutes": "From leaving from_station to leaving to_station; null where the file gives none",
    "capacity": "Passengers an hour; null where the file gives none",
    "one_way": "True if the line has no link back",
    "walk": "True for a transfer on foot"}');

create view odpredict.events as
select e.starts as start, e.ends as "end", a.station_id as station, e.kind, b.station_id as to_station, e.name,
       e.attendance, e.category, e.known_at, e.line, e.factor
from odpredict_store.events e
left join odpredict_store.stations a on a.key = e.station
left join odpredict_store.stations b on b.key = e.to_station;

select odpredict_store.describe('events', 'Closures, crowds, adjustments and times of unreliable counts', '{
    "start": "When it begins",
    "end": "When it ends",
    "station": "Id of its station; null for a whole line, or for an adjustment of the network",
    "kind": "closed, unreliable, crowd or adjust",
    "to_station": "Id of the station at the other end of a closed stretch",
    "name": "Its name",
    "attendance": "How many people a crowd has",
    "category": "The sort of crowd, such as baseball",
    "known_at": "Forecasts issued before this do not know of it; null if it was always known",
    "line": "The line that is closed; null for all that run there",
    "factor": "What an adjustment multiplies the forecast by"}');

create view odpredict.calendar as
select date, coalesce(own.kind, public.kind) as kind, coalesce(own.name, public.name) as name, own.service_end,
       case when own.kind is null and public.kind is not null then 'public' else 'file' end as source
from odpredict_store.calendar own
full join odpredict_store.public_holidays public using (date);

select odpredict_store.describe('calendar', 'Public holidays and the rows of calendar files, which win over them', '{
    "date": "The service day",
    "kind": "holiday, workday or exclude; null where a file gives only service_end",
    "name": "The day''s name",
    "service_end": "That day''s service runs until then; null for the usual end",
    "source": "Where the kind comes from: public for the country''s list, or file"}');
