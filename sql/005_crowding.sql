-- The arrays run over the sections as they were at the issue. NaN is a capacity that is not known.
create table odpredict_store.section_rows (
    slice bigint primary key references odpredict_store.slices on delete cascade,
    from_keys smallint[] not null,
    to_keys smallint[] not null,
    passengers real[] not null,
    load_factors real[] not null
);

create view odpredict_store.section_values as
select s.*, v.from_key, v.to_key, a.station_id as from_station, b.station_id as to_station,
       v.passengers, nullif(v.load_factor, 'NaN') as load_factor
from odpredict_store.ranked_slices s
join odpredict_store.section_rows r on r.slice = s.id
cross join lateral unnest(r.from_keys, r.to_keys, r.passengers, r.load_factors)
    as v (from_key, to_key, passengers, load_factor)
join odpredict_store.stations a on a.key = v.from_key
join odpredict_store.stations b on b.key = v.to_key
where s.target = 'sections';

create view odpredict.section_forecast as
select interval_start, from_station, to_station, passengers, load_factor, issued_at, horizon
from odpredict_store.section_values where not outlook and is_newest;

create view odpredict.section_outlook as
select interval_start, from_station, to_station, passengers, load_factor, issued_at
from odpredict_store.section_values where outlook and is_newest;

select odpredict_store.describe(view_name, summary, '{
    "interval_start": "Start of the interval that is forecast",
    "from_station": "Id of the station that the trains leave",
    "to_station": "Id of the next station",
    "passengers": "Expected passengers on the trains that leave from_station in the interval, all lines together",
    "load_factor": "Passengers over the capacity for the interval; null where the links give no capacity",
    "issued_at": "The interval boundary at which the forecast was issued",
    "horizon": "1 is the interval that starts at issued_at, 2 the next"}')
from (values
    ('section_forecast', 'The newest published forecast of passengers between neighbouring stations, by direction'),
    ('section_outlook', 'Passengers between neighbouring stations today and tomorrow, from the newest nightly outlook')
) as views (view_name, summary);

-- An alert belongs to the forecast that it is about, and expires with it.
create table odpredict_store.alerts (
    slice bigint not null references odpredict_store.slices on delete cascade,
    issued_at timestamptz not null,
    kind text not null check (kind in ('crowded_section', 'busy_station', 'outside_band')),
    measure text not null,
    station smallint not null,
    to_station smallint,
    value real not null,
    usual real not null,
    unique nulls not distinct (slice, kind, measure, station, to_station)
);
create index on odpredict_store.alerts (issued_at);

create view odpredict.alerts as
select s.interval_start, a.kind, here.station_id as station, there.station_id as to_station, a.value, a.usual,
       a.issued_at, a.measure,
       a.issued_at = (select max(issued_at) from odpredict_store.runs where status <> 'failed') as is_current
from odpredict_store.alerts a
join odpredict_store.newest_slices s on s.id = a.slice
join odpredict_store.stations here on here.key = a.station
left join odpredict_store.stations there on there.key = a.to_station;

select odpredict_store.describe('alerts', 'Crowding and surprises, by the newest forecast of each interval', '{
    "interval_start": "Start of the interval in question",
    "kind": "crowded_section, busy_station, or outside_band for a live count far from its forecast",
    "station": "Id of the station, or of the one at which the section begins",
    "to_station": "Id of the station at which the section ends; null for the other kinds",
    "value": "The forecast load factor, the forecast count, or the live count",
    "usual": "What value is held against: the set load factor, the profile, or the forecast",
    "issued_at": "The issue that raised the alert",
    "measure": "load_factor, entries or exits",
    "is_current": "Whether the newest issue raised it"}');

-- The UTC days for which Open-Meteo has nothing more to give.
create table odpredict_store.weather_days (
    source text not null check (source in ('weather', 'air')),
    day date not null,
    primary key (source, day)
);

-- For each measure: an observation over a forecast, then a file over the API, then the newest.
create view odpredict.weather as
select time,
       (array_agg(temperature_c order by rank) filter (where temperature_c is not null))[1] as temperature_c,
       (array_agg(precipitation_mm order by rank) filter (where precipitation_mm is not null))[1] as precipitation_mm,
       (array_agg(aqi order by rank) filter (where aqi is not null))[1] as aqi,
       (array_agg(pm25 order by rank) filter (where pm25 is not null))[1] as pm25,
       (array_agg(pm10 order by rank) filter (where pm10 is not null))[1] as pm10,
       (array_agg(so2 order by rank) filter (where so2 is not null))[1] as so2,
       (array_agg(no2 order by rank) filter (where no2 is not null))[1] as no2,
       (array_agg(o3 order by rank) filter (where o3 is not null))[1] as o3,
       (array_agg(co order by rank) filter (where co is not null))[1] as co,
       bool_and(is_forecast) as is_forecast
from (select *, row_number() over (partition by time order by is_forecast, file_id desc nulls last, known_at desc) rank
      from odpredict_store.weather_values) ranked
group by time;

select odpredict_store.describe('weather', 'The best value for each hour: observed if possible, else forecast', '{
    "time": "Start of the hour",
    "temperature_c": "Air temperature in °C",
    "precipitation_mm": "What falls in the hour that starts at time, in millimetres",
    "aqi": "Air quality index; on the US scale unless a weather file gave its own",
    "pm25": "PM2.5 in µg/m³",
    "pm10": "PM10 in µg/m³",
    "so2": "Sulphur dioxide in µg/m³",
    "no2": "Nitrogen dioxide in µg/m³",
    "o3": "Ozone in µg/m³",
    "co": "Carbon monoxide in µg/m³",
    "is_forecast": "True until something has been observed for the hour"}');
