-- The role that analysts and `odpredict sql` log in as. There is no row where we may not create roles.
create table odpredict_store.analyst (
    role text primary key,
    password text not null
);

-- Lets any role read the views, those of later migrations too, and nothing else.
create function odpredict_store.admit(role text) returns void
language plpgsql as $$
begin
    execute format('grant connect on database %I to %I', current_database(), role);
    execute format('grant usage on schema odpredict to %I', role);
    execute format('grant select on all tables in schema odpredict to %I', role);
    execute format('alter default privileges in schema odpredict grant select on tables to %I', role);
end $$;

do $$
declare
    role text := 'odpredict_analyst';
    password text := replace(gen_random_uuid()::text || gen_random_uuid()::text, '-', '');
begin
    -- Roles belong to the whole server, and each site's analysts see that site alone.
    if current_database() <> 'odpredict' or to_regrole(role) is not null then
        role := role || '_' || left(gen_random_uuid()::text, 8);
    end if;
    execute format('create role %I login password %L connection limit 40', role, password);
    execute format('alter role %I set search_path = odpredict', role);
    execute format('alter role %I set default_transaction_read_only = on', role);
    execute format('alter role %I set jit = off', role);
    -- A forgotten transaction would keep old forecasts from being dropped.
    execute format('alter role %I set idle_in_transaction_session_timeout = %L', role, '30min');
    perform odpredict_store.admit(role);
    insert into odpredict_store.analyst values (role, password);
exception when insufficient_privilege then null;
end $$;

-- Backfills that have begun and not ended. A run of the same range joins in, or resumes it.
create table odpredict_store.backfills (
    starts timestamptz not null,
    ends timestamptz not null,
    begun_at timestamptz not null default now(),
    primary key (starts, ends)
);

create table odpredict_store.last_backup (
    only_row boolean primary key default true check (only_row),
    made_at timestamptz not null
);
