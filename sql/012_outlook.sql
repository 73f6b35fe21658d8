-- The outlook's history, totals with their own bands, explanations, and alerts for the whole network.

create view odpredict.station_outlook_history as
select interval_start, station, entries, exits, entries_p10, entries_p90, exits_p10, exits_p90, issued_at, model,
       horizon - 1 as lead_days
from odpredict_store.station_values where outlook and published;

select odpredict_store.describe('station_outlook_history', 'Entries and exits from every outlook that is kept', '{
    "interval_start": "Start of the interval that is forecast",
    "station": "Id of the station",
    "entries": "Expected entries; null if the site has no data on entries",
    "exits": "Expected exits; null if the site has no data on exits",
    "entries_p10": "Low end of the 80% band for entries",
    "entries_p90": "High end of the 80% band for entries",
    "exits_p10": "Low end of the 80% band for exits",
    "exits_p90": "High end of the 80% band for exits",
    "issued_at": "The outlook is as it stood at this time",
    "model": "profile or blend",
    "lead_days": "0 is the service day that was under way or next to begin at issued_at, and 1 the day after"}');

-- How strongly the errors of a total's cells go together, by level, such as "network day".
alter table odpredict_store.runs add correlations jsonb;

-- The reach of a total's band on one side, from those of its cells. Runs that stored no correlation take a typical one.
create function odpredict_store.reach(widths float8, squares float8, correlation float8) returns float8
language sql immutable parallel safe
return sqrt((1 - coalesce(correlation, 0.2)) * squares + coalesce(correlation, 0.2) * widths * widths);

-- The stations of each total. An interchange counts in each of its lines.
create view odpredict_store.scopes as
select 'network' as scope, (select settings -> 'network' ->> 'name' from odpredict_store.site) as name, key
from odpredict_store.stations
union
select 'line', line, unnest(array[from_key, to_key]) from odpredict_store.links where line is not null and walk is not true;

do $$
declare
    sums text := $q$
        sum(entries::float8) as entries, sum(exits::float8) as exits,
        greatest(sum(entries::float8) - odpredict_store.reach(sum((entries - entries_p10)::float8),
                     sum((entries - entries_p10)::float8 * (entries - entries_p10)), correlation),
                 0 * sum(entries::float8)) as entries_p10,
        sum(entries::float8) + odpredict_store.reach(sum((entries_p90 - entries)::float8),
                     sum((entries_p90 - entries)::float8 * (entries_p90 - entries)), correlation) as entries_p90,
        greatest(sum(exits::float8) - odpredict_store.reach(sum((exits - exits_p10)::float8),
                     sum((exits - exits_p10)::float8 * (exits - exits_p10)), correlation),
                 0 * sum(exits::float8)) as exits_p10,
        sum(exits::float8) + odpredict_store.reach(sum((exits_p90 - exits)::float8),
                     sum((exits_p90 - exits)::float8 * (exits_p90 - exits)), correlation) as exits_p90,
        issued_at $q$;
    -- One branch for each period and kind of scope, so that a query for one of them does not work out the others.
    outlook text := $q$
        select %1$L as period, period_start, %3$s as scope, %4$s as name, %6$s
        from odpredict_store.station_values v %5$s
        cross join odpredict_store.site
        cross join lateral (select %2$s as period_start) p
        left join (select issued_at, correlations from odpredict_store.runs where task = 'outlook') r using (issued_at)
        cross join lateral (select (correlations ->> (%3$s || ' ' || %1$L))::float8 as correlation) c
        where outlook and is_newest
        group by 2, 3, 4, issued_at, correlation $q$;
    hour text := $q$ interval_start - (interval_start at time zone timezone
                                       - date_trunc('hour', interval_start at time zone timezone)) $q$;
    day text := $q$ ((interval_start at time zone timezone - day_turns::interval)::date)::timestamp
                    at time zone timezone $q$;
    members text := 'join odpredict_store.scopes m using (key)';
begin
    execute format($q$
        create view odpredict.total_forecast as
        select interval_start, scope, name, %s
        from odpredict_store.station_values v %s
        left join (select issued_at, correlations from odpredict_store.runs where task = 'next') r using (issued_at)
        cross join lateral (select (correlations ->> (scope || ' interval'))::float8 as correlation) c
        where not outlook and is_newest
        group by 1, 2, 3, issued_at, correlation $q$, sums, members);
    execute 'create view odpredict.total_outlook as '
        || format(outlook, 'hour', hour, 'm.scope', 'm.name', members, sums) || ' union all '
        || format(outlook, 'day', day, 'm.scope', 'm.name', members, sums) || ' union all '
        || format(outlook, 'day', day, '''station''::text', 'station', '', sums);
end $$;

select odpredict_store.describe(view_name, summary, '{
    "interval_start": "Start of the interval that is forecast",
    "period": "hour or day",
    "period_start": "Start of the hour, or midnight at the start of the service day''s date",
    "scope": "network or line; in the outlook also station, for days",
    "name": "The site''s name, the line, or the station''s id. An interchange counts in each of its lines",
    "entries": "The sum of its stations'' expected entries",
    "exits": "The sum of its stations'' expected exits",
    "entries_p10": "Low end of the 80% band for that sum of entries",
    "entries_p90": "High end of the 80% band for that sum of entries",
    "exits_p10": "Low end of the 80% band for that sum of exits",
    "exits_p90": "High end of the 80% band for that sum of exits",
    "issued_at": "The issue or outlook that it comes from"}')
from (values
    ('total_forecast', 'The newest published forecast, added up for the network and for each line'),
    ('total_outlook', 'The newest outlook, added up by hour and by service day')
) as views (view_name, summary);

-- Each array has the entries of all stations, and then their exits. Null is zero throughout.
alter table odpredict_store.station_rows
    add explained boolean not null default false,
    add calendar real[], add events real[], add weather real[],
    add recent_days real[], add today real[], add adjustment real[];

create view odpredict.station_explanation as
select s.interval_start, st.station_id as station,
       case when v.place <= cardinality(r.entries) then 'entries' else 'exits' end as measure,
       case when s.outlook then 'outlook' else 'forecast' end as source,
       v.value - p.calendar - p.events - p.weather - p.recent_days - p.today - p.adjustment as usual,
       p.*, s.issued_at, v.value
from odpredict_store.newest_slices s
join odpredict_store.station_rows r on r.slice = s.id and r.explained
cross join lateral unnest(r.entries || r.exits, r.calendar, r.events, r.weather, r.recent_days, r.today, r.adjustment)
    with ordinality as v (value, calendar, events, weather, recent_days, today, adjustment, place)
cross join lateral (
    select coalesce(v.calendar, 0) as calendar, coalesce(v.events, 0) as events, coalesce(v.weather, 0) as weather,
           coalesce(v.recent_days, 0) as recent_days, coalesce(v.today, 0) as today,
           coalesce(v.adjustment, 0) as adjustment) p
join odpredict_store.stations st on st.key = (v.place - 1) % cardinality(r.entries)
where s.target = 'stations' and v.value <> 'NaN';

select odpredict_store.describe('station_explanation', 'Each newest published value, split into passengers by cause', '{
    "interval_start": "Start of the interval that is forecast",
    "station": "Id of the station",
    "measure": "entries or exits",
    "source": "forecast for station_forecast, or outlook for station_outlook",
    "usual": "The level of an ordinary day of this kind",
    "calendar": "What holidays, bridge days and the season add; negative if they take away",
    "events": "What crowds add, and closures take away",
    "weather": "What the weather adds or takes away",
    "recent_days": "For how the last days ran against the usual",
    "today": "For how today has run so far",
    "adjustment": "What the factors of adjust events add or take away",
    "issued_at": "The issue or outlook that it comes from",
    "value": "The published value: the sum of the seven parts"}');

alter table odpredict_store.alerts
    alter station drop not null,
    drop constraint alerts_kind_check,
    add check (kind in ('crowded_section', 'busy_station', 'outside_band', 'network'));

create or replace view odpredict.alerts as
select s.interval_start, a.kind, here.station_id as station, there.station_id as to_station, a.value, a.usual,
       a.issued_at, a.measure,
       a.issued_at = (select max(issued_at) from odpredict.forecast_runs where status <> 'failed') as is_current
from odpredict_store.alerts a
join odpredict_store.newest_slices s on s.id = a.slice
left join odpredict_store.stations here on here.key = a.station
left join odpredict_store.stations there on there.key = a.to_station;

comment on column odpredict.alerts.kind is
    'crowded_section, busy_station, outside_band for a live count far from its forecast, or network for most stations';
comment on column odpredict.alerts.station is
    'Id of the station, or of the one at which the section begins; null for the network';

-- The oldest partition that a score's forecasts were in. Once that has expired, the score cannot be made again.
alter table odpredict_store.accuracy add shelf integer;
comment on column odpredict.forecast_accuracy.model is
    'A model, blend, or unadjusted for the published forecast without the factors of adjust events';
