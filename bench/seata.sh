#!/usr/bin/env bash
# usage: seata.sh SKALD
# The same five calls as a Lua saga and as a Seata machine, in turns of a second, since a machine's
# speed drifts more than they differ.
set -euo pipefail

skald=$(realpath "$1")
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

rate_of() {
  seconds=1 load "$url/v1/sagas/$1/runs?wait=30s" 64 false '"status":"completed","input"' | cut -d ' ' -f 1
}

start_shop
start_server "$bench/sagas"
for _ in {1..20}; do
  echo "$(rate_of checkout) $(rate_of machine)"
done | awk '{ lua += $1; machine += $2 }
  END { printf "a second: %d in Lua, and %d as a Seata machine (%d%%)\n", lua / NR, machine / NR, 100 * machine / lua }'
