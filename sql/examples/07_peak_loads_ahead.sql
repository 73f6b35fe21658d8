/* When and how high will each section peak, today and tomorrow? */
select day, a.name as from_station, b.name as to_station, interval_start as peak,
       round(passengers) as passengers, round(load_factor::numeric, 2) as load_factor
from (select distinct on (1, from_station, to_station) interval_start::date as day, *
      from section_outlook
      where interval_start >= (select max(issued_at)::date from forecast_runs)
      order by 1, from_station, to_station, passengers desc) peaks
join stations a on a.station_id = from_station
join stations b on b.station_id = to_station
order by day, peaks.passengers desc
