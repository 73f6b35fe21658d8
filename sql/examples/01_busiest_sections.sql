/* Which sections will be busiest in the hour after the newest issue? */
with newest as (select max(issued_at) as issued_at from forecast_runs where status <> 'failed')
select a.name as from_station, b.name as to_station,
       round(sum(passengers)) as passengers, round(max(load_factor)::numeric, 2) as peak_load_factor
from section_forecast
join stations a on a.station_id = from_station
join stations b on b.station_id = to_station
where interval_start >= (select issued_at from newest)
  and interval_start < (select issued_at + interval '1 hour' from newest)
group by a.station_id, a.name, b.station_id, b.name
order by 3 desc
limit 10
