#!/usr/bin/env bash
# usage: seata.sh SKALD
# The same five calls as a Lua saga and as a Seata machine, back to back, three times.
set -euo pipefail

skald=$(realpath "$1")
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

rate_of() {
  rm -f "$work"/skald.db*
  start_server "$bench/sagas"
  read -r rate _ < <(load "$url/v1/sagas/$1/runs?wait=30s" 64 false '"status":"completed","input"')
  stop_server
}

start_shop
for _ in 1 2 3; do
  rate_of checkout
  lua=$rate
  rate_of machine
  echo "a second: $lua in Lua, and $rate as a Seata machine ($((100 * rate / lua))%)"
done
