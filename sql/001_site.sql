-- Tables live in odpredict_store, whose layout is private. Users read the views in odpredict.
create schema if not exists odpredict;
comment on schema odpredict is 'Forecasts, actuals and bookkeeping of one metro network';

create table odpredict_store.site (
    only_row boolean primary key default true check (only_row),
    id uuid not null default gen_random_uuid(),
    settings jsonb not null,         -- as last deployed; what a worker without the site's folder uses
    folder text not null,
    timezone text not null,          -- these three give stored data its meaning
    interval_minutes integer not null,
    day_turns time not null
);
