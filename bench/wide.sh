#!/usr/bin/env bash
# usage: wide.sh SKALD [CASE...]
# The five-step saga where one thing is hard, mostly at two sizes, of which the second is ten times the first.
set -euo pipefail

skald=$(realpath "$1")
shift
# shellcheck source=bench/common.sh
source "$(dirname "$0")/common.sh"

shop_conf=$bench/wide/nginx.conf
plain_shop=http://127.0.0.1:$shop_port
COMPLETED='"status":"completed","input"'

# Leaves a folder with the saga and these settings, and no database.
begin() {
  rm -rf "$work"/skald.db* "$work/sagas"
  mkdir "$work/sagas"
  cp "$bench/sagas/checkout.lua" "$work/sagas"
  echo "${1:-}" >"$work/sagas/skald.conf"
  shop_url=$plain_shop
}

# report WHAT CONNECTIONS
report() {
  local rate median slow
  read -r rate median slow < <(load "$url/v1/sagas/checkout/runs?wait=60s" "$2" false "$COMPLETED")
  echo "$1: $rate a second, p50 $median ms, p99 $slow ms, $(peak_mb) MB"
}

# The median of five, in milliseconds. A command may end with 1.
time_of() {
  local began
  for _ in 1 2 3 4 5; do
    began=$(now_us)
    "$@" >/dev/null || (($? == 1)) || die "failed: $*"
    echo $(($(now_us) - began))
  done | sort -n | awk 'NR == 3 { printf "%.1f", $1 / 1000 }'
}

command_line() { "$skald" "$@" --db "$work/skald.db"; }
prompt() { echo "$1" | command_line repl; }

# time_interfaces WHAT: one run of the input in $work/input.json.
time_interfaces() {
  local start=("$url/v1/sagas/checkout/runs?wait=60s" -H Expect: --data-binary "@$work/input.json") id
  id=$(get "${start[@]}" | jq -r 'select(.status == "completed").id')
  echo "$1, in ms: API $(time_of get "${start[@]}")," \
    "run $(time_of command_line run "$work/sagas/checkout.lua" --input "@$work/input.json")," \
    "REPL $(time_of prompt "r = run('checkout', require('skald.json').decode(io.open('$work/input.json'):read 'a'))")," \
    "show $(time_of command_line show "$id")"
}

case_slow_participant() {
  for runs in 500 5000; do
    begin 'services = { shop = { concurrency = 5000 } }'
    shop_url=$plain_shop/slow
    start_server "$work/sagas"
    seconds=$((6 * seconds)) report "a participant that takes 50 ms, $runs runs in flight" "$runs"
    kill_server
  done
}

case_tls() {
  begin "services = { shop = { tls = { ca = '$work/shop.pem' } } }"
  for shop_url in "$plain_shop" "https://127.0.0.2:$shop_port"; do
    start_server "$work/sagas"
    report "${shop_url%%:*}" 64
    stop_server
  done
}

case_payload() {
  begin
  shop_url=$plain_shop/large
  start_server "$work/sagas"
  for lines in 2200 22000; do
    jq -cn "{lines: [range($lines) | {sku: \"SKU-\(1000000 + .)\", count: 2, price: 19.99}]}" >"$work/input.json"
    time_interfaces "$(($(wc -c <"$work/input.json") / 1024)) KiB of records, sent by each step"
  done
  stop_server
}

case_steps() {
  for steps in 100 1000 10000; do
    begin
    echo '{}' >"$work/input.json"
    sed -i "s/for i, name in ipairs .* do/for i = 1, $steps do local name = 's' .. i/" "$work/sagas/checkout.lua"
    start_server "$work/sagas"
    time_interfaces "$steps steps"
    stop_server
  done
}

case_sagas() {
  for sagas in 50 500; do
    begin
    for ((i = 1; i < sagas; i++)); do sed "s/\"checkout\"/\"s$i\"/" "$bench/sagas/checkout.lua" >"$work/sagas/s$i.lua"; done
    local began ticks
    began=$(now_ms)
    start_server "$work/sagas"
    echo -n "$sagas sagas, in ms: start $(($(now_ms) - began)), reload $(time_of command_line reload),"
    echo -n " check $(time_of "$skald" check "$work/sagas" --service "shop=$plain_shop");"
    ticks=$(awk '{ print $14 + $15 }' "/proc/$server/stat")
    sleep 2
    echo " $(resident_mb) MB, $(awk -v before="$ticks" '{ print ($14 + $15 - before) / 2 }' "/proc/$server/stat")% of a core when idle"
    stop_server
  done
}

# The stored runs are copies of one row, each with an id and a random key of its own.
case_keys() {
  for stored in 0 1000000 10000000; do
    begin
    command_line run "$work/sagas/checkout.lua" --service "shop=$plain_shop" >/dev/null
    sqlite3 "$work/skald.db" >/dev/null <<SQL
pragma journal_mode = off; pragma synchronous = off; pragma cache_size = -1000000;
insert into runs select cast(format('%c%015d', char(1), value) as blob), saga, version,
  lower(hex(randomblob(18))), status, wake_at, seq, head, finished_at, parent
  from generate_series(1, $stored), (select * from runs limit 1);
SQL
    sync
    start_server "$work/sagas"
    RANDOM_KEYS=1 report "random keys over $stored stored runs" 64
    stop_server
  done
}

case_slow_disk() {
  begin
  local library=${skald%/*}/slow_sync.so
  [[ -f $library ]] || die "there is no $library, which 'make programs' builds"
  under=(env LD_PRELOAD="$library")
  start_server "$work/sagas"
  under=()
  for connections in 1 64 1024; do report "a sync of 5 ms, $connections connections" "$connections"; done
  stop_server
}

stored() { get "$url/v1/overview" | jq "[.runs[] | select(.status | test(\"$1\")).count] | add // 0"; }
has_recovered() { (($(stored running) == 0)); }

# They pile up behind a participant that is frozen. The second server has default settings.
case_recovery() {
  for runs in 10000 100000; do
    begin "limits = { active_runs = $runs }; services = { shop = { queue = $runs } }"
    sed -i 's/^return/steps.defaults = { timeout = "10m" }\n&/' "$work/sagas/checkout.lua"
    start_server "$work/sagas"
    kill -STOP "$shop"
    while (($(stored .) < runs)); do
      wrk -t1 -c64 -d1s -s "$bench/load.lua" "$url/v1/sagas/checkout/runs" -- "$(now_us)" false '' >/dev/null
    done
    kill_server
    kill -CONT "$shop"
    rm "$work/sagas/skald.conf"
    local began
    began=$(now_ms)
    start_server "$work/sagas"
    await has_recovered
    echo "recovery: $(stored completed) of $runs runs completed in $(($(now_ms) - began)) ms, $(peak_mb) MB"
    stop_server
  done
}

cold_run() { command_line run "$work/sagas/checkout.lua" --service "shop=$plain_shop"; }
first_run() { rm -f "$work"/skald.db* && cold_run; }

case_cold_run() {
  begin
  echo "a cold run, in ms: $(time_of first_run) with a new database, $(time_of cold_run) with one that exists;" \
    "--version $(time_of "$skald" --version)"
}

ulimit -n "$(ulimit -Hn)"
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=shop -addext subjectAltName=IP:127.0.0.2 \
  -keyout "$work/shop.key" -out "$work/shop.pem" 2>/dev/null
start_shop
(($#)) || set -- slow_participant tls payload steps sagas keys slow_disk recovery cold_run
for name; do "case_$name"; done
