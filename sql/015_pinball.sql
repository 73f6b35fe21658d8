alter table odpredict_store.accuracy add pinball double precision;

create or replace view odpredict.forecast_accuracy as
select service_date, mode, target, model, horizon, rmse, mae, wmape, bias, coverage, published, cells, pinball
from odpredict_store.accuracy;

comment on column odpredict.forecast_accuracy.pinball is
    'Mean pinball loss of p10 and p90 over all cells; null for a forecast without bands';
