/* How many will enter the network and each line today and tomorrow? Adding up stations' bands would be far too wide. */
with newest as (select max(issued_at)::date as today from outlook_runs)
select period_start::date as day, scope, name, round(entries) as entries,
       round(100 * (entries_p90 - entries_p10) / nullif(2 * entries, 0)) as give_or_take_percent
from total_outlook, newest
where period = 'day' and scope in ('network', 'line') and period_start >= today and period_start < today + 2
order by 1, scope desc, name
