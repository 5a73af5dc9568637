#!/usr/bin/env bash
# Installs what is missing and creates .venv/bin/ctexp. With everything in place it does nothing.
#
#   scripts/setup.sh [eval | test | lint]     each level includes the ones before it
#   scripts/setup.sh libraries                eval, and what `make libraries` surveys
#   scripts/setup.sh matrix                   eval, and the compilers of `make matrix`
#
# With CTEXP_CROSS=yes it adds the tools of --target aarch64.
set -euo pipefail
cd "$(dirname "$0")/.."
level=${1:-eval}
surveying=false
[ "$level" != libraries ] || level=eval surveying=true
comparing=false
[ "$level" != matrix ] || level=eval comparing=true CTEXP_CROSS=yes
python=${PYTHON:-python3}

# The groups are those of scripts/setup/packages.sh.
install_packages() {
    local groups=(engines perf)
    [ -x .venv/bin/pip ] || groups+=(python)
    [ -z "${CTEXP_CROSS:-}" ] || groups+=(aarch64)
    if [ "$level" != eval ] || "$surveying"; then groups+=(libraries rust go); fi
    if [ "$level" != eval ] || "$comparing"; then groups+=(clang); fi
    [ "$level" = eval ] || groups+=(tests cmake gdb emulator)
    [ "$level" != lint ] || groups+=(linters)
    scripts/setup/packages.sh install "${groups[@]}" || echo "Going on without those packages." >&2
}

create_environment() {
    local project=. stamp=.venv/ctexp-eval wanted
    if [ "$level" != eval ]; then
        project='.[dev]' stamp=.venv/ctexp-dev
    fi
    wanted=$({ pwd && cat pyproject.toml requirements.lock; } | sha256sum)
    if [ -x .venv/bin/ctexp ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
        return 0
    fi
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "ctexp needs Python 3.11 or later. Name one with: make PYTHON=python3.11" >&2
        exit 2
    fi
    echo "Installing the locked Python packages into .venv"
    "$python" -m venv .venv
    .venv/bin/python -m pip install --quiet --disable-pip-version-check \
        --constraint requirements.lock --editable "$project"
    echo "Building the prover"
    .venv/bin/python -c 'from ctexp.leakage.prove import programs; programs.prover()' 2>/dev/null ||
        echo "The prover does not build here. To see why, run: .venv/bin/ctexp doctor" >&2
    echo "$wanted" | tee .venv/ctexp-eval >"$stamp"
}

# from_conda_forge FOLDER ARGUMENT...: installs packages, unless an earlier call has.
from_conda_forge() {
    local folder=$1 packages=${*:2}
    packages=${packages#--no-deps }
    ! compgen -G "$folder/conda-meta/*.json" >/dev/null || return 0
    if ! command -v micromamba >/dev/null; then
        echo "Going on without $packages in $folder: installing there needs micromamba." >&2
        return 0
    fi
    echo "Installing $packages from conda-forge into $folder"
    micromamba create --yes --quiet --prefix "$PWD/$folder" --channel conda-forge \
        --override-channels "${@:2}" >/dev/null || echo "Going on without $packages." >&2
}

# The tests also run against the newest versions of these tools. Without micromamba, those tests are
# skipped.
fetch_newest() {
    local platform=linux-aarch64
    [ "$(uname -m)" != x86_64 ] || platform=linux-64
    command -v micromamba >/dev/null || return 0
    from_conda_forge .venv/valgrind --no-deps valgrind
    # Only the linker is taken from binutils, since the whole package brings a large system root.
    from_conda_forge .venv/build-tools cmake "ld_impl_$platform"
    from_conda_forge .venv/openssl-3 --no-deps openssl=3
    from_conda_forge .venv/openssl-4 --no-deps openssl=4
    fetch_newest_libgcrypt
}

# The survey, and the manifests of libgcrypt-newest, openssl-4 and mbedtls-3, name these folders.
fetch_newest_libgcrypt() {
    from_conda_forge .venv/libraries/libgcrypt --no-deps libgcrypt-devel libgcrypt-lib libgpg-error
}

fetch_other_versions() {
    from_conda_forge .venv/libraries/openssl-4 --no-deps openssl=4
    from_conda_forge .venv/libraries/mbedtls-3 --no-deps mbedtls=3
    from_conda_forge .venv/libraries/nettle --no-deps nettle gmp
    fetch_newest_libgcrypt
}

install_packages
create_environment
# Under PYTHONDONTWRITEBYTECODE every command would compile its modules anew.
.venv/bin/python -m compileall -q ctexp harness leakage scripts || true
if [ "$level" != eval ]; then fetch_newest; fi
if "$surveying"; then fetch_other_versions; fi
