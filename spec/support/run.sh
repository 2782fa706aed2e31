#!/bin/sh
# usage: run.sh SKALD PATH...
# Runs each spec file in a process of its own, several at a time, since many of them mostly wait.
# It prints a line for each file, all the output of one that fails, and then the totals.
set -eu

skald=$1
shift
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

# The system specs are the longest, so they begin first.
# shellcheck disable=SC2016 # the inner shell expands it
find "$@" -name '*_spec.lua' | sort -r | xargs -P $(($(nproc) + 1)) -n 1 sh -c '
  log=$(mktemp "$1/XXXXXX") began=$(date +%s)
  if "$0" test "$2" -- --output=spec/support/report.lua >"$log" 2>&1; then
    echo "ok      $2 ($(($(date +%s) - began)) s)"
  else
    printf "FAILED  %s\n%s\n" "$2" "$(cat "$log")"
    touch "$1/failed"
  fi' "$skald" "$logs"

cat "$logs"/* | awk '/^[0-9]+ passed, [0-9]+ failed$/ { passed += $1; failed += $3 }
  END { printf "%d passed, %d failed\n", passed, failed }'
[ ! -e "$logs/failed" ]
