/* How many people will enter the network on each service day of the coming week? */
select period_start::date as day, to_char(period_start, 'Dy') as weekday,
       round(entries) as entries, round(entries_p10) as p10, round(entries_p90) as p90
from total_outlook
where period = 'day' and scope = 'network' and period_start >= (select max(issued_at)::date from outlook_runs)
order by 1
