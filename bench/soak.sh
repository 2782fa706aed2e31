#!/usr/bin/env bash
# usage: soak.sh SKALD
# MINUTES (30) of light load, reloads, faults and kills. It prints the memory and descriptors of a server on
# SQLite and of a node on PostgreSQL, which both live through all of it. What is killed is their
# participant, their callers, another node and PostgreSQL.
set -euo pipefail

skald=$(realpath "$1")
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

mkdir "$work/sagas"
cp "$bench/sagas/checkout.lua" "$work/sagas"
echo 'retention = "1m"; redact = { "email" }' >"$work/sagas/skald.conf"

start_shop
start_server "$work/sagas"
watched=("$server") urls=("$url")
start_postgres
start_server "$work/sagas"
watched+=("$server") urls+=("$url")

# In bursts, for some seconds, after which the callers leave without their answers.
send_load() {
  local loaders=()
  for target in "${urls[@]}" "$url"; do
    for fails in true false; do
      PAUSE_MS=700 wrk -t1 -c32 -d5s -s "$bench/load.lua" "$target/v1/sagas/checkout/runs?wait=30s" \
        -- "$(date +%s%N)" "$fails" '' >/dev/null &
      loaders+=($!)
    done
  done
  sleep 2
  "$@"
  wait "${loaders[@]}" || true
}

refuse_refunds() { touch "$work/refunds-fail" && sleep 1 && rm "$work/refunds-fail"; }
kill_shop() { { kill -KILL "$shop" && wait "$shop"; } 2>/dev/null || start_shop; }
kill_node() { kill_server && start_server "$work/sagas"; }
kill_postgres() { control_postgres crash && start_postgres; }

look_around() {
  local target
  for target in "${urls[@]}"; do
    for path in metrics v1/overview v1/runs v1/changes; do get "$target/$path" || true; done
    get "$target/v1/dead-letters/replay" -d '{}' || true
  done >/dev/null 2>&1
}

report() {
  printf '%3d min' $((SECONDS / 60))
  for server in "${watched[@]}"; do
    printf '  %3d MB, %3d descriptors' "$(resident_mb)" "$(find "/proc/$server/fd" -type l | wc -l)"
  done
  echo
}

start_server "$work/sagas"
for ((round = 1; SECONDS < ${MINUTES:-30} * 60; round++)); do
  for disaster in refuse_refunds kill_shop kill_node kill_postgres; do
    echo "-- $round $disaster" >>"$work/sagas/checkout.lua"
    send_load "$disaster"
    look_around
  done
  ((round % 9 != 1)) || (report)
done
(report)

has_settled() {
  look_around
  [[ $(get "$1/v1/overview" | jq '[.runs[] | select(.status | test("^comp(leted|ensated)") | not)] | length') == 0 ]]
}
for target in "${urls[@]}"; do
  await has_settled "$target"
  echo "$(get "$target/metrics" | awk '/^skald_runs_started_total/ { print $2 }') runs were started, and none is left unfinished"
done
