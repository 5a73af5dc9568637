#!/usr/bin/env bash
# Checks the format of all code and lints it. Outside tests/, it also checks types and looks for
# dead code.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PWD/.venv/bin:$PATH"
folders=(harness impls leakage scripts)

ruff format --check --quiet .
ruff check --quiet .

# mypy does not follow package-dir, so it is shown the package as an installed wheel lays it out.
rm -rf build/typed
mkdir -p build/typed/ctexp
ln -s "$PWD"/ctexp/*.py build/typed/ctexp
for folder in "${folders[@]}"; do
    ln -sfn "$PWD/$folder" "build/typed/ctexp/$folder"
done
MYPYPATH=build/typed mypy -p ctexp --exclude /impls/
mypy impls/lib/*.py
MYPYPATH=impls/lib mypy impls/lib/fma/*.py
MYPYPATH=impls/lib mypy impls/lib/madd52/*.py

# vulture reads only Python, so it is told what the templates use and what results.json stores.
{
    grep -rhoPz --include='*.j2' '(?s)\{[{%].*?[}%]\}' scripts | grep -aoP '(?<=\.)[a-z_]\w*'
    # shellcheck disable=SC2016  # $defs is a key of the schema.
    python -c 'import json, sys
for model in json.load(sys.stdin)["$defs"].values():
    print(*model.get("properties", ()), sep="\n")' <docs/results.schema.json
} | sed -n 's/^[a-z_]\w*$/used.&/p' >build/used_elsewhere.py
vulture

shellcheck scripts/*.sh scripts/setup/*.sh harness/projects/glue/*.sh .ci/run

find "${folders[@]}" tests \( -name '*.[ch]' -o -name '*.cpp' \) -print0 |
    xargs -0 clang-format --dry-run --Werror

# tidy FLAG...: checks the files that standard input lists.
tidy() {
    xargs -0 -P "$(nproc)" -I FILE clang-tidy --quiet FILE -- -Wall -Wextra -fno-caret-diagnostics \
        -D_GNU_SOURCE -Iharness/include -Iharness/native -Iharness/machine/x86_64 -Iimpls \
        -Iharness/rsa -Ileakage/guest -DGUEST_RUNS_GO=1 -isystem /usr/include/valgrind -DVGA_amd64=1 -DVGO_linux=1 \
        -DVGP_amd64_linux=1 "$@"
}
find "${folders[@]}" tests -name '*.c' ! -path 'tests/native/aarch64/*' -print0 |
    tidy -DCTEXP_KERNEL_ADX=1 -DCTEXP_KERNEL_FMA=1
find impls/lib/ifma impls/lib/madd52 -name '*.c' -print0 | tidy -DCTEXP_KERNEL_IFMA=1
printf 'impls/lib/amm_umulh.c\0' | tidy -DCTEXP_KERNEL_UMULH=1

# Files that include AArch64's headers are checked only if its C library is installed.
if [ -e /usr/aarch64-linux-gnu/include/stdio.h ]; then
    clang-tidy --quiet harness/native/timer_step.c tests/native/aarch64/processor.c -- \
        --target=aarch64-linux-gnu -Wall -Wextra \
        -D_GNU_SOURCE -Iharness/include -Iharness/native -Iharness/machine/aarch64 \
        -include client_request.h
fi

# Each C++ file costs seconds for the standard headers alone, so they are checked as one. The static
# analyzer would skip included files anyway.
as_one_file() {
    find leakage/{prove,audit}/native tests/native -name '*.cpp' "$@" -printf '#include "%p"\n' | sort
}
as_one_file ! -name main.cpp ! -path '*/aarch64/*' >build/prover.cpp
as_one_file -path '*/aarch64/*' >build/prover_aarch64.cpp
printf '%s\0' build/prover.cpp build/prover_aarch64.cpp leakage/{prove,audit}/native/main.cpp |
    xargs -0 -P 2 -I FILE clang-tidy --quiet --checks='-clang-analyzer-*,-bugprone-suspicious-include' \
        FILE -- -std=c++17 -Wall -Wextra -fno-caret-diagnostics -I. -Ileakage/{prove,audit}/native
echo "Lint passed."
