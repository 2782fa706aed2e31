#!/usr/bin/env bash
# usage: postgres.sh SKALD
# The five-step saga on a private PostgreSQL with default settings: its rate and what a run costs, with
# one node and three; then how long a dead node's runs wait, and a copy from SQLite.
set -euo pipefail

skald=$(realpath "$1")
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

start_postgres
sql() { psql -XqtA -c "$1" "$database"; }
postmaster=$(head -1 "$work/postgres/data/postmaster.pid")

# With their children that have ended, in microseconds.
cpu_of() {
  for pid; do sed 's/.*) //' "/proc/$pid/stat" 2>/dev/null || true; done |
    awk -v hz="$(getconf CLK_TCK)" '{ ticks += $12 + $13 + $14 + $15 } END { printf "%.0f", ticks * 1e6 / hz }'
}

# Runs, the CPU of the nodes and of PostgreSQL, bytes of WAL, bytes of tables.
totals() {
  # shellcheck disable=SC2046 # one word for each process
  echo "$(sql 'select count(*) from skald.runs') $(cpu_of "${servers[@]}")" \
    "$(cpu_of "$postmaster" $(pgrep -P "$postmaster"))" \
    "$(sql "select pg_current_wal_lsn() - '0/0'") $(sql "select pg_database_size('postgres')")"
}

# measure CONNECTIONS: on each node.
measure() {
  local before loaders=()
  before=$(totals)
  for url in "${urls[@]}"; do
    load "$url/v1/sagas/checkout/runs?wait=30s" "$1" false '"status":"completed","input"' >"$work/rate${url##*:}" &
    loaders+=($!)
  done
  wait "${loaders[@]}"
  cat "$work"/rate* | awk -v totals="$before $(totals)" -v each="$1" '{ rate += $1 } END {
    split(totals, t); runs = t[6] - t[1]
    printf "%d nodes, %d connections each: %d a second, p50 %s ms, p99 %s ms; for a run, %d us in Skald, %d us in PostgreSQL, %d bytes of WAL, %d stored\n",
      NR, each, rate, $2, $3, (t[7] - t[2]) / runs, (t[8] - t[3]) / runs, (t[9] - t[4]) / runs, (t[10] - t[5]) / runs }'
}

add_node() {
  start_server "$bench/sagas"
  servers+=("$server") urls+=("$url")
}

start_shop
servers=() urls=()
add_node
for connections in 1 64 256; do measure "$connections"; done
add_node
add_node
measure 64

wrk -t1 -c64 -d1s -s "$bench/load.lua" "$url/v1/sagas/checkout/runs?wait=30s" -- last false '' >/dev/null &
sleep 0.5
kill_server
began=$(now_ms)
all_have_ended() { [[ $(get "${urls[0]}/v1/runs?status=running" | jq '.runs | length') == 0 ]]; }
await all_have_ended
echo "from a SIGKILL until that node's runs have ended: $(($(now_ms) - began)) ms"

sql 'create database copied'
target=${database%/*}/copied database=
start_server "$bench/sagas"
load "$url/v1/sagas/checkout/runs?wait=30s" 64 false '"status":"completed","input"' >/dev/null
stop_server
"$skald" copy --from "$work/skald.db" --to "$target" | sed -n '1s/ to [^ ]*//p'
