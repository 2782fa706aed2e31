# shellcheck shell=bash
# What the benchmarks share: a scratch folder, nginx as the participant, a server, and wrk.
# The caller has set $skald. Everything is on loopback.

bench=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
seconds=${DURATION:-5}
shop_port=${SHOP_PORT:-21900}
work=$(mktemp -d "${BENCH_DIR:-/var/tmp}/skald-bench.XXXXXX") # a real disk, where a sync costs

finish() {
  jobs -p | xargs -r kill 2>/dev/null || true
  wait
  [[ ! -d $work/postgres ]] || control_postgres crash
  rm -rf "$work"
}
trap finish EXIT

die() { echo "bench: $*" >&2; exit 1; }
now_us() { echo "${EPOCHREALTIME/./}"; }
now_ms() { date +%s%3N; }
get() { curl -fsS --noproxy '*' "$@"; }

await() {
  local end=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || die "gave up waiting for: $*"
    sleep 0.05
  done
}

start_shop() {
  sed "s|@PORT@|$shop_port|" "${shop_conf:-$bench/nginx.conf}" >"$work/nginx.conf"
  PATH=$PATH:/usr/sbin nginx -e stderr -p "$work" -c nginx.conf &
  export shop=$!
  await get "http://127.0.0.1:$shop_port/"
}

control_postgres() { sh "$bench/../spec/support/postgres.sh" "$work/postgres" "$@"; }

# With default settings. It sets $database, which start_server then uses.
start_postgres() {
  chmod 755 "$work"
  mkdir -p "$work/postgres"
  control_postgres start $((shop_port + 1))
  database=postgres://skald@127.0.0.1:$((shop_port + 1))/postgres
}

# start_server FOLDER: sets $server and $url. It runs under the command in $under, if any.
under=()
start_server() {
  rm -f "$work/log" # an earlier server may still write to it
  "${under[@]}" "${skald:?}" serve "$1" --db "${database:-$work/skald.db}" --listen 127.0.0.1:0 \
    --service "shop=${shop_url:-http://127.0.0.1:$shop_port}" 2>"$work/log" &
  server=$!
  await grep 'listening on' "$work/log"
  url=$(grep -om1 'http://.*' "$work/log")
  export url
}

kill_server() { { kill -KILL "$server" && wait "$server"; } 2>/dev/null || true; }

stop_server() {
  kill "$server"
  wait "$server"
  server=
}

resident_mb() { awk '/^VmRSS/ { printf "%d", $2 / 1024 }' "/proc/$server/status"; }
peak_mb() { awk '/^VmHWM/ { printf "%d", $2 / 1024 }' "/proc/$server/status"; }

# load URL CONNECTIONS FAIL EXPECTED: prints the rate, the median and the 99th percentile.
load() {
  local wrong figures
  read -r _ wrong figures < <(wrk -t1 -c"$2" -d"$seconds"s --timeout 60s -s "$bench/load.lua" "$1" \
    -- "$(date +%s%N)" "$3" "$4" | grep ^RESULT)
  ((wrong == 0)) || die "$wrong wrong answers from $1"
  echo "$figures"
}
