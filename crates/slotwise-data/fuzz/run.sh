#!/bin/sh
# Fuzzes each named reader with libFuzzer, on stable Rust: ./run.sh SECONDS inline conll all
set -eu
cd "$(dirname "$0")"
seconds=$1
shift
host=$(rustc -vV | sed -n 's/^host: //p')
coverage="-Cpasses=sancov-module"
for option in level=4 inline-8bit-counters pc-table trace-compares; do
    coverage="$coverage -Cllvm-args=-sanitizer-coverage-$option"
done
# Naming the target keeps these flags away from build scripts.
RUSTFLAGS=$coverage cargo build --release --target "$host" --target-dir target
for reader; do
    mkdir -p "target/corpus/$reader"
    READER=$reader "target/$host/release/slotwise-fuzz" -max_total_time="$seconds" -timeout=5 -rss_limit_mb=1024 \
        -artifact_prefix=target/ "target/corpus/$reader" ../../../tests/fixtures
done
