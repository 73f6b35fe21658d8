/* Which stations' entries will differ most from the usual tomorrow, and why? The parts are passengers. */
with newest as (select max(issued_at)::date + 1 as tomorrow from outlook_runs)
select name, round(sum(value)) as entries, round(sum(usual)) as usual, round(sum(calendar)) as calendar,
       round(sum(events)) as events, round(sum(weather)) as weather, round(sum(recent_days)) as recent_days,
       round(sum(adjustment)) as adjustment
from station_explanation join stations on station_id = station, newest
where source = 'outlook' and measure = 'entries' and interval_start >= tomorrow and interval_start < tomorrow + 1
group by station, name
order by abs(sum(value - usual)) desc
limit 10
