#!/usr/bin/env bash
# usage: relay.sh DATABASE SKALD_URL
# Starts a run for each waiting row of the table in schema.sql, oldest first, and exits. Run it in a
# loop. A row is marked only after Skald has answered, and its key makes a second try harmless.
set -euo pipefail

database=$1 server=$2
reply=$(mktemp)
trap 'rm -f "$reply"' EXIT

sql() { sqlite3 -cmd '.timeout 30000' "$database" "$1"; }

for id in $(sql 'select id from outbox where run is null and refusal is null order by id'); do
  saga=$(sql "select json_quote(saga) from outbox where id = $id" | jq -r @uri)
  key=$(sql "select json_quote(key) from outbox where id = $id")
  status=$(sql "select input from outbox where id = $id" |
    curl -sS -m 30 -o "$reply" -w '%{http_code}' --data-binary @- -H "Idempotency-Key: $key" \
      -H "Authorization: Bearer ${SKALD_TOKEN:-}" "$server/v1/sagas/$saga/runs")
  answer="cast(readfile('$reply') as text)"
  case $status in
  200 | 202) sql "update outbox set run = $answer ->> 'id' where id = $id" ;;
  400 | 413 | 422) sql "update outbox set refusal = $answer where id = $id" ;;
  *) echo "relay: row $id must wait: $status $(cat "$reply")" >&2 && exit 1 ;;
  esac
done
