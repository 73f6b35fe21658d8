-- Runs and versions know their task: the next intervals, or the outlook.
alter table odpredict_store.runs
    add task text not null default 'next' check (task in ('next', 'outlook')),
    drop constraint runs_pkey,
    add primary key (task, issued_at);

alter table odpredict_store.versions add task text not null default 'next' check (task in ('next', 'outlook'));

create or replace view odpredict.forecast_runs as
select issued_at, mode, started_at, finished_at, status, reason, version_ids, software_version
from odpredict_store.runs where task = 'next';

create view odpredict.outlook_runs as
select issued_at, started_at, finished_at, status, reason, version_ids, software_version
from odpredict_store.runs where task = 'outlook';

select odpredict_store.describe('outlook_runs', 'One row for each outlook', '{
    "issued_at": "The outlook is as it stood at this time",
    "started_at": "When the work began",
    "finished_at": "When its rows were written",
    "status": "ok or degraded",
    "reason": "Why it is degraded",
    "version_ids": "The model versions used; empty for the profile alone",
    "software_version": "The version of odpredict that made it"}');

create or replace view odpredict.model_versions as
select id, model, trained_until, device, validation_rmse,
       accepted and not exists (
           select from odpredict_store.versions newer
           where (newer.model, newer.task) = (v.model, v.task) and newer.accepted
             and (newer.trained_until, newer.id) > (v.trained_until, v.id)
       ) as published,
       accepted, note, created_at, task
from odpredict_store.versions v;

comment on column odpredict.model_versions.model is 'The name of an installed model, or blend';
comment on column odpredict.model_versions.published is 'True for the newest accepted version of each model and task';
comment on column odpredict.model_versions.task is 'next for the coming intervals, or outlook for the days ahead';

create or replace view odpredict.alerts as
select s.interval_start, a.kind, here.station_id as station, there.station_id as to_station, a.value, a.usual,
       a.issued_at, a.measure,
       a.issued_at = (select max(issued_at) from odpredict.forecast_runs where status <> 'failed') as is_current
from odpredict_store.alerts a
join odpredict_store.newest_slices s on s.id = a.slice
join odpredict_store.stations here on here.key = a.station
left join odpredict_store.stations there on there.key = a.to_station;
