/* Which journeys will be most common in the next interval? */
with newest as (select max(issued_at) as issued_at from forecast_runs where status <> 'failed'),
     next as (select min(interval_start) as interval_start from station_forecast
              where interval_start >= (select issued_at from newest))
select interval_start, o.name as origin, d.name as destination, round(trips::numeric, 1) as trips, trips_p10, trips_p90
from (select * from od_forecast where interval_start = (select interval_start from next)
      order by trips desc limit 20) top
join stations o on o.station_id = origin
join stations d on d.station_id = destination
order by top.trips desc
