#!/usr/bin/env bash
# usage: million.sh SKALD
# Stores a million runs, then times the console's and the lists' queries while runs go on; then a
# backup and a prune under the same load; then whether the file grows under a retention.
set -euo pipefail

skald=$(realpath "$1")
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

stored() { get "$url/v1/overview" | jq '[.runs[].count] | add // 0'; }
file_mb() { du -m "$work/skald.db" | cut -f 1; }
load_in_background() { exec wrk -t1 -c16 -d10m -s "$bench/load.lua" "$1" -- "$(now_ms)" false '' >/dev/null; }

# The slowest of five, in milliseconds.
time_query() {
  local slowest
  slowest=$(for _ in 1 2 3 4 5; do get -o /dev/null -w '%{time_total}\n' "$url/$1"; done | sort -g | tail -1)
  awk -v seconds="$slowest" -v query="$1" 'BEGIN { printf "%7.1f ms  %s\n", seconds * 1000, query }'
}

start_shop
start_server "$bench/history"
runs="$url/v1/sagas/sale/runs?wait=30s"
first=$(get "$url/v1/sagas/rare/runs" -H 'Idempotency-Key: first' -d '{}' | jq -r .id)
touch "$work/refunds-fail"
while (($(stored) < 20000)); do seconds=1 load "$runs" 64 true '"stuck"' >/dev/null; done
rm "$work/refunds-fail"
while (($(stored) < 120000)); do seconds=2 load "$runs" 64 true '"compensated"' >/dev/null; done
middle=$(date -u +%FT%TZ)
while (($(stored) < ${RUNS:-1000000})); do load "$runs" 64 false '"completed"' >/dev/null; done
label=$(get "$url/v1/runs?until=$middle&limit=1" | jq -r '.runs[0].labels.txn')
echo "$(stored) runs in $(file_mb) MB, $(get "$url/v1/dead-letters" | jq .total) of them stuck"

load_in_background "$runs" &
loader=$!
for query in '' v1/overview v1/services metrics v1/sagas v1/sagas/sale/versions "v1/runs/$first" \
  "v1/runs/$first/journal" v1/runs 'v1/runs?limit=1000' 'v1/runs?key=first' "v1/runs?label=txn=$label" \
  'v1/runs?saga=rare' 'v1/runs?status=stuck' 'v1/runs?status=waiting' 'v1/runs?saga=sale&status=waiting' \
  'v1/runs?saga=rare&status=completed' "v1/runs?until=$middle" "v1/runs?since=$middle&status=compensated" \
  'v1/runs?slow=true&status=completed' v1/dead-letters 'v1/dead-letters?code=none'; do
  time_query "$query"
done

began=$(now_ms)
"$skald" runs --db "$work/skald.db" --until "$middle" --format csv | wc -l >"$work/count"
echo "export as CSV: $(($(<"$work/count") * 1000 / ($(now_ms) - began))) runs a second"
"$skald" backup "$work/copy.db" --db "$work/skald.db"
began=$(now_ms)
removed=$("$skald" prune --older-than 1s --db "$work/skald.db" --json | jq .removed)
echo "prune: $((removed * 1000 / ($(now_ms) - began))) runs a second"
kill "$loader"
stop_server

rm "$work"/*.db*
mkdir "$work/sagas"
cp "$bench/history/sale.lua" "$work/sagas"
echo 'retention = "3s"' >"$work/sagas/skald.conf"
start_server "$work/sagas"
for _ in 1 2 3 4; do
  read -r rate _ < <(load "$url/v1/sagas/sale/runs?wait=30s" 64 false '"completed"')
  echo "with a retention of 3 s: $rate runs a second, $(file_mb) MB"
done
