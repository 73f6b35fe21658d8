/* What needs the control room's attention now? */
select interval_start, kind, here.name as station, there.name as to_station, measure,
       round(value::numeric, 2) as value, round(usual::numeric, 2) as usual
from alerts
join stations here on here.station_id = station
left join stations there on there.station_id = to_station
where is_current
order by interval_start, alerts.value desc
