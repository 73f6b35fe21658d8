-- An inbox file is known by its path within its kind's folder, so that the site or the inbox can move.
create temporary table seen_files on commit drop as
    select distinct on (kind, 2) kind, regexp_replace(path, '^.*/' || kind || '/', '') as path, stamp, context, file_id
    from odpredict_store.inbox_files order by kind, 2, file_id desc;
truncate odpredict_store.inbox_files;
insert into odpredict_store.inbox_files select * from seen_files;

alter table odpredict_store.inbox_files
    add column by_forecast boolean not null default false,
    -- Loaded ahead of older files, for a forecast's sake. The nightly run loads it again in its turn.
    add column out_of_turn boolean not null default false,
    add column seen_at timestamptz not null default 'epoch';

-- The older files of each folder, which only the nightly run looks at.
create table odpredict_store.inbox_past (
    kind text primary key,
    paths bytea not null,        -- UTF-8, with a zero byte between them
    first_watched text not null  -- the first in sort order of the newer paths
);
