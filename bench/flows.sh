#!/usr/bin/env bash
# usage: flows.sh SKALD
# Long loops, a contended lock, and a million runs that wait. WAITING sets how many.
set -euo pipefail

skald=$(realpath "$1")
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

# time_lines COUNT OPTIONS STATUS: prints the median of five runs, in microseconds for each item.
time_lines() {
  local began
  jq -cn "{id: \"A-1\", lines: [range($1) | {sku: \"SKU-\(.)\", count: 2}]} + $2" >"$work/lines.json"
  for _ in 1 2 3 4 5; do
    began=$(now_us)
    get "$url/v1/sagas/lines/runs?wait=10m" -d "@$work/lines.json" -o "$work/run.json"
    echo $((($(now_us) - began) / $1))
    [[ $(jq -r .status "$work/run.json") == "$3" ]] || die "a run of $1 lines is not $3"
  done | sort -n | sed -n 3p
}

start_shop
start_server "$bench/flows"
while read -r options status what; do
  few=$(time_lines 1000 "$options" "$status")
  many=$(time_lines 10000 "$options" "$status")
  echo "each, $what: $few us an item over 1,000, and $many over 10,000"
done <<'CASES'
{} completed two steps
{fail:true} compensated two steps, rolled back
{children:true} completed a child
CASES

read -r rate _ < <(load "$url/v1/sagas/line/runs?wait=30s" 64 false '"status":"completed","input"')
echo "runs a second through one lock: $rate"
stop_server

rm "$work"/skald.db*
start_server "$bench/flows"
waiting() { get "$url/v1/sagas/approval/versions" | jq '.versions[0].live_runs'; }
while (($(waiting) < ${WAITING:-1000000})); do
  read -r rate _ < <(load "$url/v1/sagas/approval/runs" 64 false '"status":"waiting","input"')
done
echo "$(waiting) runs wait: $(resident_mb) MB, peak $(peak_mb); the last started at $rate a second"

id=$(get "$url/v1/runs?limit=1" | jq -r '.runs[0].id')
kill_server
began=$(now_us)
start_server "$bench/flows"
status=$(get "$url/v1/runs/$id/signals/approved" -d '{}' | jq -r .status)
elapsed_ms=$((($(now_us) - began) / 1000))
[[ $status == completed ]] || die "the run is $status after its signal"
sleep 2
echo "from a start after SIGKILL until a signal has completed a run: $elapsed_ms ms; then $(resident_mb) MB"
