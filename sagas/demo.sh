#!/usr/bin/env bash
# usage: demo.sh SKALD
# Three payments, in a temporary folder: one completes, one is declined, one outlives its engine.
set -euo pipefail

skald=$(realpath "$1")
sagas=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
cd "$work"
finish() {
  jobs -p | xargs -r kill -CONT 2>/dev/null || true
  jobs -p | xargs -r kill 2>/dev/null || true
  wait
  rm -rf "$work"
}
trap finish EXIT

say() { printf '\n== %s\n' "$*"; }

# Runs a command until it succeeds, for 30 s at most.
await() {
  local end=$((SECONDS + 30))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || { echo "demo: gave up waiting for: $*" >&2; exit 1; }
    sleep 0.02
  done
}

# host LOG: hosts the participants, and sets $host and $url.
host() {
  "$skald" participants "$sagas/participants" --listen 127.0.0.1:0 2>"$1" &
  host=$!
  await grep 'listening on' "$1"
  url=$(grep -o 'http://.*' "$1")
}

balances() {
  local name
  for name in channel ledger; do
    curl -fsS --noproxy '*' "$url/$name/_state" | jq -r '.[] | "\(.id) \(.balance)"'
  done | while read -r name cents; do
    case $name in
    alice | bob | bookshop) printf '   %-9s %7d.%02d\n' "$name" $((cents / 100)) $((cents % 100)) ;;
    esac
  done
}

order() { printf '{"order_id":"%s","customer":"%s","merchant":"bookshop","amount":%d}' "$@"; }

# The channel gets a process of its own, so that it can be made to hang.
host channel.log
channel=$host
services=(--service "channel=$url/channel")
host others.log
for name in orders risk ledger merchants; do services+=(--service "$name=$url/$name"); done
pay=("$skald" run "$sagas/payment.lua" "${services[@]}")

say "The balances at the start"
balances

say "1. Alice pays 19.99"
"${pay[@]}" --key A-1 --input "$(order A-1 alice 1999)"

say "2. Bob tries to pay 19.99, and is declined"
"${pay[@]}" --key A-2 --input "$(order A-2 bob 1999)" || (($? == 1))

say "3. Alice pays 50.00, and the engine is killed while the charge is in flight"
kill -STOP "$channel"
"${pay[@]}" --key A-3 --input "$(order A-3 alice 5000)" > >(tee killed.log) &
engine=$!
await grep 'ok  *risk' killed.log
{ kill -KILL "$engine" && wait "$engine"; } 2>/dev/null || true
kill -CONT "$channel"
echo "   kill -9"

say "The engine restarts, and finishes the payment by itself"
"$skald" serve "$sagas" --listen 127.0.0.1:0 "${services[@]}" 2>server.log &
await grep 'listening on' server.log
has_ended() { "$skald" show A-3 --json | jq -e .ended_at; }
await has_ended
"$skald" show A-3 | sed -n '/^history/,$p' | tail -n +2
"$skald" show A-3 | sed -n '1s/.*  //p'

say "The balances at the end: Alice has paid 69.99, once, and Bob nothing"
balances
