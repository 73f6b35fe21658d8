-- What each feed had delivered when a run read it. Files that arrive later must not make that look better.
alter table odpredict_store.runs add feeds jsonb;
