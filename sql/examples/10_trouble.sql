/* What went wrong lately? Forecasts that were not ok, and files with rejected rows. */
select issued_at as time, 'forecast ' || status as what, reason
from forecast_runs
where status <> 'ok'
union all
select loaded_at, name, count(*) || ' rejected: ' || reason
from ingested_files
join rejected_rows on file_id = id
group by id, loaded_at, name, reason
order by 1 desc
limit 20
