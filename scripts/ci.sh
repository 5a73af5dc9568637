#!/usr/bin/env bash
# Installs this copy of ctexp with its system packages, and runs it in the current folder.
# It is for any CI, and action.yml calls it one step at a time. See docs/ci.md.
#
#   scripts/ci.sh eval ARG...
#   scripts/ci.sh audit ARG... -- PROGRAM [ARG...]
#   scripts/ci.sh --step install|build|run 'eval ARG...'
#
# The status is ctexp's. It is 2 for bad usage, and 3 if the set-up fails or nothing was examined.
set -Eeuo pipefail
trap 'exit 3' ERR # A tool's own status 1 would look like a broken claim.

checkout=$(realpath "$(dirname "$0")/..")
sources=(ctexp harness impls leakage scripts LICENSE README.md pyproject.toml requirements.lock)
python=${PYTHON:-python3}
out=${CTEXP_CI_OUT:-ctexp-results}
home=$(realpath -m "${CTEXP_CI_HOME:-${RUNNER_TEMP:-$HOME/.cache}/ctexp-ci}")
shared=$(realpath -m "${CTEXP_CI_CACHE:-$home/shared}") # All that a CI may keep between jobs.
venv=$home/ctexp-venv
export CTEXP_CACHE=$home/ctexp-builds

fail() {
    echo "ctexp: $2" >&2
    exit "$1"
}

# tell NAME VALUE: sets an output for the action's later steps.
tell() { echo "$1=$2" >>"${GITHUB_OUTPUT:-/dev/null}"; }

# Splits $1 into `words`. Quotes group words, as in a shell, but nothing is expanded or run.
split_into_words() {
    # A second command would become arguments of the first one's program, which may ignore them.
    local second=$'(\n|&&|;)[[:space:]]*(ctexp +)?(eval|audit)[[:space:]]'
    [[ ! $1 =~ [^[:space:]].*$second ]] ||
        fail 2 "Give one command. Use the action again for the next."
    mapfile -d '' words < <(xargs -r printf '%s\0' <<<"$1")
    wait $! || fail 2 "These arguments cannot be split into words: $1"
}

check_words() {
    local word
    [[ ${words[0]:-} =~ ^(eval|audit)$ ]] || fail 2 "The first argument must be eval or audit."
    for word in "${words[@]}"; do
        case $word in
        --) break ;;
        --out | --out=*) fail 2 "In place of --out, set the action's \`out\` or \$CTEXP_CI_OUT." ;;
        esac
    done
}

package_groups() {
    local word
    printf '%s\n' python engines
    for word in "${words[@]:1}"; do
        [ "$word" != -- ] || break
        [ ! -e "$word/CMakeLists.txt" ] || echo cmake
        [ ! -e "$word/Cargo.toml" ] || echo rust
        [ ! -e "$word/go.mod" ] || echo go
        [[ ! $word =~ (^|[=,])aarch64(,|$) ]] || echo aarch64
    done
}

digest() { sha256sum | cut -c1-32; }

digest_of_ctexp() {
    (cd "$checkout" && find "${sources[@]}" -name __pycache__ -prune -o -type f -print0 |
        LC_ALL=C sort -z | xargs -0 sha256sum | digest)
}

# The key only chooses an archive. ctexp checks each build in it against the content of its sources
# and libraries, so a key that misses a change costs time but never gives a stale prover.
cache_key() {
    local toolchain=('gcc*' 'g++*' 'binutils*' 'lib*gcc*' 'libstdc++*' 'libc6*' 'linux-libc*' 'libzy*')
    echo "ctexp-$({
        echo "$home"
        cat "$venv/installed"
        grep -m1 -E '^(flags|Features)' /proc/cpuinfo
        g++ --version
        dpkg-query --show "${toolchain[@]}" 2>/dev/null || true
    } | digest)"
}

step_install() {
    local groups wanted
    mapfile -t groups < <(package_groups | sort -u)
    bash "$checkout/scripts/setup/packages.sh" install "${groups[@]}"
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail 3 "Python 3.11 or later is needed. Name one in \$PYTHON."
    wanted="$(digest_of_ctexp) $("$python" --version)"
    if [ "$(cat "$venv/installed" 2>/dev/null || true)" != "$wanted" ]; then
        echo "Installing ctexp into $venv"
        "$python" -I -m venv --clear "$venv"
        mkdir "$venv/source" # pip writes into the folder that it builds.
        (cd "$checkout" && cp -R "${sources[@]}" "$venv/source")
        "$venv/bin/pip" install --quiet --disable-pip-version-check \
            --constraint "$checkout/requirements.lock" "$venv/source"
        rm -rf "$venv/source"
        echo "$wanted" >"$venv/installed"
    fi
    tell cache-key "$(cache_key)-${words[0]}"
    tell cache-path "$shared"
    tell ctexp "$venv/bin/ctexp"
}

# Builds the prover or the auditor, and archives the build cache. That happens before the user's
# code is built, and starts from an empty cache or from other such archives. So an archive holds
# neither the user's code nor the key of harness/privacy.py.
step_build() {
    local key archive build='from ctexp.leakage.prove.programs import prover as build'
    [ "${words[0]}" = eval ] || build='from ctexp.leakage.audit.auditor import built as build'
    key=$(cache_key)
    rm -rf "$CTEXP_CACHE"
    mkdir -p "$CTEXP_CACHE" "$shared"
    for archive in "$shared"/ctexp-*-{eval,audit}.tar; do
        [[ ${archive##*/} =~ ^ctexp-[0-9a-f]{32}- ]] || continue # It is the user's own file.
        if [[ $archive != "$shared/$key"-* ]] || ! tar -xof "$archive" -C "$CTEXP_CACHE"; then
            rm -f "$archive" # It is outdated or damaged.
        fi
    done
    archive=$shared/$key-${words[0]}.tar
    if [ -e "$archive" ]; then echo "Checking the cached prover"; else echo "Building the prover"; fi
    "$venv/bin/python" -I -c "$build; from ctexp.scripts.commands import ending; ending.run(build)"
    [ -e "$archive" ] || tar -cf "$archive" -C "$CTEXP_CACHE" .
}

# Prints a stamp that changes when the report is replaced, whatever the clocks say.
report_stamp() { stat -c '%i %z' -- "$out/summary.md" 2>/dev/null || true; }

step_run() {
    local status=0 summary=${GITHUB_STEP_SUMMARY:-/dev/null} earlier
    earlier=$(report_stamp)
    "$venv/bin/ctexp" "${words[0]}" "--out=$out" "${words[@]:1}" 9>&- || status=$?
    # A run that ends early leaves an earlier run's reports, which must not pass for its own.
    if [ -f "$out/summary.md" ] && [ "$(report_stamp)" != "$earlier" ]; then
        tell reports "$out"
        cat -- "$out/summary.md" >>"$summary"
    else
        echo "ctexp ended with status $status and wrote no report. The log says why." >>"$summary"
        if [ "$status" = 0 ]; then # as after --help
            echo "ctexp: This command wrote no report, so it has examined nothing." >&2
            status=3
        fi
    fi
    tell status "$status"
    exit "$status"
}

steps=(install build run) words=("$@")
if [ "${1:-}" = --step ]; then
    [[ $# = 3 && $2 =~ ^(install|build|run)$ ]] || fail 2 \
        "Usage: ci.sh --step install|build|run 'ARGUMENTS'"
    steps=("$2")
    split_into_words "$3"
fi
check_words
mkdir -p "$home"
exec 9>"$home/ctexp-lock"
flock 9 # Jobs on one machine may have the same home.
for step in "${steps[@]}"; do
    case $step in
    install) step_install ;;
    build) step_build ;;
    run) step_run ;;
    esac
done
