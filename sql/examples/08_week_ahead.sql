/* How many people will enter the network on each calendar day of the coming week? */
select interval_start::date as day, to_char(interval_start, 'Dy') as weekday, round(sum(entries::float8)) as entries
from station_outlook
where interval_start >= (select max(issued_at)::date from forecast_runs)
group by 1, 2
order by 1
