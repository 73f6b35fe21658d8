/* How did one station's entries compare with the forecast over the last 24 hours? Put your station's id in `chosen`. */
with chosen as (select min(station_id) as station from stations),
     since as (select max(issued_at) - interval '24 hours' as start from forecast_runs)
select interval_start, actual.entries as counted, round(forecast.entries) as forecast,
       round(entries_p10) as p10, round(entries_p90) as p90
from station_forecast forecast
left join (select * from station_actual where interval_start >= (select start from since)) actual
    using (interval_start, station)
where station = (select station from chosen) and interval_start >= (select start from since)
order by interval_start
