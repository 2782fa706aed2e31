#!/usr/bin/env bash
# usage: reloads.sh SKALD
# Times how soon a saved file serves, then reloads 1,000 times under load.
set -euo pipefail

skald=$(realpath "$1")
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

cp -r "$bench/sagas" "$work/sagas"
save() { { cat "$bench/sagas/checkout.lua"; echo "-- edition $1"; } >"$work/sagas/checkout.lua"; }

start_shop
start_server "$work/sagas"
runs="$url/v1/sagas/checkout/runs?wait=30s"

slowest=0
for edition in {1..20}; do
  began=$(date +%s%N)
  save "first $edition"
  until (($(grep -c 'is now version' "$work/log") == edition)); do :; done
  took=$((($(date +%s%N) - began) / 1000000))
  slowest=$((took > slowest ? took : slowest))
done
echo "from a save to serving it, at most: $slowest ms"

read -r rate _ slow < <(load "$runs" 64 false '"status":"completed","input"')
echo "with no reloads: $rate runs a second, p99 $slow ms, $(resident_mb) MB"

while [[ ! -e $work/reloaded ]]; do load "$runs" 64 false '"status":"completed","input"'; done >"$work/load" &
loading=$!
for edition in {1..1000}; do
  save "$edition"
  get -X POST "$url/v1/reload" >/dev/null
  ((edition % 250)) || echo "after $edition reloads: $(resident_mb) MB"
done
touch "$work/reloaded"
wait "$loading"
read -r rate _ slow <"$work/load"
echo "through the reloads: $rate runs a second, p99 $slow ms, none failed"
