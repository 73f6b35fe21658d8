/* What is on in the coming week, and what does it add at its station from three hours before to three hours after? */
with newest as (select max(issued_at) as now from outlook_runs)
select e.start, e.kind, e.name, e.station, e.attendance,
       round(sum(x.events + x.adjustment) filter (where measure = 'exits')) as more_exits,
       round(sum(x.events + x.adjustment) filter (where measure = 'entries')) as more_entries
from newest
join events e on e."end" > newest.now and e.start < newest.now + interval '7 days'
left join station_explanation x on x.source = 'outlook' and x.station = coalesce(e.station, x.station)
    and x.interval_start >= e.start - interval '3 hours' and x.interval_start < e."end" + interval '3 hours'
group by 1, 2, 3, 4, 5
order by 1
