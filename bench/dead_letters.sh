#!/usr/bin/env bash
# usage: dead_letters.sh SKALD
# Piles up 100,000 dead letters, then replays them at full speed while new runs go on.
set -euo pipefail

skald=$(realpath "$1")
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

letters() { get "$url/v1/dead-letters?limit=1" | jq .total; }

start_shop
start_server "$bench/sagas"
runs="$url/v1/sagas/checkout/runs?wait=30s"
read -r normal _ < <(load "$runs" 64 false '"status":"completed","input"')
echo "runs a second, with no dead letters: $normal, in $(resident_mb) MB"

touch "$work/refunds-fail"
for goal in 10000 50000 100000; do
  while (($(letters) < goal)); do seconds=1 load "$runs" 64 true '"status":"stuck","input"' >/dev/null; done
  echo "$(letters) dead letters: $(resident_mb) MB"
done
rm "$work/refunds-fail"

total=$(letters)
began=$(date +%s%N)
get "$url/v1/dead-letters/replay?wait=10m" -d '{"rate":1000000}' >"$work/replay" &
replay=$!
rates=()
until [[ -s $work/replay ]]; do
  read -r rate _ < <(seconds=1 load "$runs" 64 false '"status":"completed","input"')
  rates+=("$rate")
done
wait "$replay"
elapsed_ms=$((($(date -r "$work/replay" +%s%N) - began) / 1000000))
(($(jq .settled "$work/replay") == total && $(letters) == 0)) || die "not all were settled: $(cat "$work/replay")"

median=$(printf '%s\n' "${rates[@]}" | sort -n | sed -n "$(((${#rates[@]} + 1) / 2))p")
echo "replayed a second: $((total * 1000 / elapsed_ms)), beside $median new runs a second; peak $(peak_mb) MB"
