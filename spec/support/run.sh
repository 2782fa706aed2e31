#!/bin/sh
# usage: run.sh SKALD PATH...
# Runs each spec file in a process of its own, several at a time, since many of them mostly wait.
# Those that are the same for both stores run again on PostgreSQL, less what is tagged #sqlite.
# It prints a line for each file, all the output of one that fails, and then the totals.
set -eu

skald=$1
shift
logs=$(mktemp -d) cluster=$(mktemp -d)
trap 'sh spec/support/postgres.sh "$cluster" crash; rm -rf "$logs" "$cluster"' EXIT
trap 'exit 130' INT TERM

# The system specs are the longest, so they begin first.
files=$(find "$@" -name '*_spec.lua' | sort -r)
for_both=$(echo "$files" | grep -E '/engine/|/system/(api|flow|openapi|operating|watching)_' || true)
port=$((20000 + $$ % 10000)) # below those that the system hands out
[ -z "$for_both" ] || sh spec/support/postgres.sh "$cluster" start "$port" '-F -N 200'

# shellcheck disable=SC2016,SC2086 # the inner shell expands it; one word for each file
{
  printf 'sqlite %s\n' $files
  [ -z "$for_both" ] || printf 'postgres %s\n' $for_both
} | sort -srk 2 | xargs -P $(($(nproc) + 2)) -n 2 sh -c '
  log=$(mktemp "$1/XXXXXX") began=$(date +%s) name=$4 unwanted=${UNWANTED_TAG:-none}
  if [ "$3" = postgres ]; then
    export SPEC_POSTGRES="$2" SEEDS="${SEEDS:-30}"
    name="$4 on PostgreSQL" unwanted=sqlite
  fi
  if "$0" test "$4" -- --output=spec/support/report.lua --exclude-tags=$unwanted >"$log" 2>&1; then
    echo "ok      $name ($(($(date +%s) - began)) s)"
  else
    printf "FAILED  %s\n%s\n" "$name" "$(cat "$log")"
    touch "$1/failed"
  fi' "$skald" "$logs" "postgres://skald@127.0.0.1:$port/postgres"

cat "$logs"/* | awk '/^[0-9]+ passed, [0-9]+ failed$/ { passed += $1; failed += $3 }
  END { printf "%d passed, %d failed\n", passed, failed }'
[ ! -e "$logs/failed" ]
