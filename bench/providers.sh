#!/usr/bin/env bash
# usage: providers.sh SKALD
# Signed calls and webhooks, and the time that verify takes.
set -euo pipefail

skald=$(realpath "$1")
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

start_shop
start_server "$bench/providers"
read -r rate _ p99 < <(load "$url/v1/sagas/signed/runs?wait=30s" 64 false '"status":"completed","input"')
echo "sagas of five signed calls: $rate a second, p99 $p99 ms"
read -r rate _ p99 < <(load "$url/hooks/notes" 64 false success)
echo "webhooks that each start a run: $rate a second, p99 $p99 ms"
stop_server

for example in payment deposit; do
  "$skald" verify "$bench/../sagas/$example.lua" --time 5m --json |
    jq -r '"verify \(.saga): " + (.stages | map("\(.tried) \(.name) in \(.ms) ms") | join(", "))'
done
