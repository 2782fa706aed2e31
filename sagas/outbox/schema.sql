-- A local message table. The application adds a row in the same transaction as its own change, and
-- relay.sh starts a run for each.
create table if not exists outbox (
  id integer primary key,
  saga text not null,
  key text not null, -- the run's business key
  input text not null check (json_valid(input)),
  run text,          -- its id, once Skald has stored it
  refusal text       -- why Skald will never take it; set it to null once the row is mended
);
create index if not exists outbox_waiting on outbox (id) where run is null and refusal is null;
