/* Where will those who enter one station go, over all coming intervals? Put your station's id in `chosen`. */
with chosen as (select min(station_id) as station from stations)
select name as destination, round(sum(trips)) as trips, round(100 * sum(trips) / sum(sum(trips)) over ()) as percent
from od_forecast
join stations on station_id = destination
where origin = (select station from chosen)
  and interval_start >= (select max(issued_at) from forecast_runs where status <> 'failed')
group by station_id, name
order by 2 desc
limit 10
