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

-- Comments on a view and all its columns. It fails on a column that has no text, so none is forgotten.
create function odpredict_store.describe(view_name text, summary text, columns jsonb) returns void
language plpgsql as $$
declare
    name text;
begin
    execute format('comment on view odpredict.%I is %L', view_name, summary);
    for name in
        select attname from pg_attribute where attrelid = format('odpredict.%I', view_name)::regclass and attnum > 0
    loop
        if not columns ? name then
            raise 'no comment for %.%', view_name, name;
        end if;
        execute format('comment on column odpredict.%I.%I is %L', view_name, name, columns ->> name);
    end loop;
end $$;
