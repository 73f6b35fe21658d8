alter table odpredict_store.listings rename to reference_rows;
