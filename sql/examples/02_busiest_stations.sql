/* How many people will enter and leave each station in that hour? */
with newest as (select max(issued_at) as issued_at from forecast_runs where status <> 'failed')
select name, round(sum(entries)) as entries, round(sum(exits)) as exits
from station_forecast
join stations on station_id = station
where interval_start >= (select issued_at from newest)
  and interval_start < (select issued_at + interval '1 hour' from newest)
group by station_id, name
order by 2 desc nulls last
