#!/usr/bin/env bash
# usage: run.sh SKALD
# Five-step sagas over HTTP, against plain requests to the same participant.
set -euo pipefail

skald=$(realpath "$1")
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

row() { printf '%-22s %11s %10s %9s %9s %7s\n' "$@"; }

# measure LABEL CONNECTIONS FAIL STATUS
measure() {
  local figures
  rm -f "$work"/skald.db*
  start_server "$bench/sagas"
  figures=$(load "$url/v1/sagas/checkout/runs?wait=30s" "$2" "$3" "\"status\":\"$4\",\"input\"")
  # shellcheck disable=SC2086 # three words
  row "$1" "$2" $figures "$(peak_mb)"
  stop_server
}

start_shop
row '' connections 'a second' 'p50 ms' 'p99 ms' 'peak MB'
for connections in 1 64 256; do
  figures=$(load "http://127.0.0.1:$shop_port/order" "$connections" false '"ok":true')
  # shellcheck disable=SC2086 # three words
  row 'plain requests' "$connections" $figures -
  measure 'sagas, completed' "$connections" false completed
  measure 'sagas, rolled back' "$connections" true compensated
done
