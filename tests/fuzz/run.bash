#!/usr/bin/env bash
# Fuzzes readers under ASan and UBSan:  tests/fuzz/run.bash SECONDS [TARGET]...
# It needs clang-22 and its runtime (libclang-rt-22-dev), and works in build-fuzz/, where each
# target's directory keeps its corpus and what it finds. targets.yaml lists the targets.
set -euo pipefail
source=$(cd "$(dirname "$0")/../.." && pwd)
build=$source/build-fuzz
seconds=$1
shift
export DESIM_FUZZ_TARGETS=$source/tests/fuzz/targets.yaml
# A model file may name a model on the hub; no input may reach the network.
export HF_HUB_OFFLINE=1 HF_ENDPOINT=http://127.0.0.1:9
flags=(-O1 -g "-fsanitize=address,undefined" -fno-sanitize-recover=all)

mkdir -p "$build"
cd "$build"
[[ -f Makefile ]] || ../configure -q --enable-assertions CC=clang-22 CFLAGS="${flags[*]} -fsanitize=fuzzer-no-link"
# Clang leaves the sanitizers' symbols to the program, so libraries cannot link strictly.
make -s -j"$(nproc)" STRICT_LDFLAGS= >/dev/null
read -ra desim < <(PKG_CONFIG_PATH=.libs/pkgconfig pkg-config --cflags --libs desim)
clang-22 -std=c23 "${flags[@]}" -fsanitize=fuzzer "$source/tests/fuzz/fuzz.c" -o "fuzz.$$" \
    "${desim[@]}"
mv "fuzz.$$" fuzz

if (($# == 0)); then
    mapfile -t targets < <(grep -oE '^[a-z]+' "$DESIM_FUZZ_TARGETS")
    set -- "${targets[@]}"
fi
status=0
for target; do
    mkdir -p "$build/found/$target/corpus"
    cd "$build/found/$target"
    seeds=$(sed -n "/^$target:/,\$s/.*seeds: \"\?\([^\",]*\).*/\1/p" "$DESIM_FUZZ_TARGETS" | head -n 1)
    compgen -G "$source/$seeds" | xargs -d '\n' cp -t corpus
    DESIM_FUZZ_TARGET=$target "$build/fuzz" corpus -max_total_time="$seconds" -timeout=25 \
        -max_len=8192 -rss_limit_mb=6144 -malloc_limit_mb=6144 >log 2>&1 || status=1
    echo "$target: $(grep -E '^(Done|SUMMARY)' log)"
done
exit $status
