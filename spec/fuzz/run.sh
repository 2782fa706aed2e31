#!/bin/sh
# usage: run.sh SKALD FUZZER SECONDS
# Fuzzes each target for that long. Corpora and findings stay beside the fuzzer.
set -eu

for target in ${TARGETS:-durations json seata routes callbacks}; do
  corpus=$(dirname "$2")/corpus/$target
  mkdir -p "$corpus"
  echo "for i, input in ipairs(require('spec.fuzz.targets').$target.inputs) do" \
    "io.open('$corpus/' .. i, 'w'):write(input):close() end" | "$1" repl --db "$corpus.db"
  echo "fuzzing $target"
  FUZZ_TARGET=$target "$2" -verbosity=0 -detect_leaks=0 -print_funcs=0 -print_final_stats=1 -max_total_time="$3" -max_len=512 -timeout=10 \
    -artifact_prefix="$corpus-" "$corpus"
done
