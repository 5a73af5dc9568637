#!/usr/bin/env bash
# The system packages that ctexp needs, by their names in Debian and Ubuntu.
# `ctexp doctor`, scripts/setup.sh and scripts/ci.sh all take them from here.
#
#   packages.sh list GROUP...       prints those that are missing, on one line
#   packages.sh install GROUP...    installs them with apt, as root or through sudo
#
# Each function group_NAME is a group. `install` exits 3 if a package is still missing afterwards.
set -euo pipefail
missing=()

# need PACKAGE PROBE...: asks for the package unless the probe succeeds.
need() { "${@:2}" >/dev/null 2>&1 || missing+=("$1"); }
has_header() { echo "#include <$1>" | cc -E -x c -; }
is_x86() { [ "$(uname -m)" = x86_64 ]; }
release_is() { grep -qsE "^VERSION_ID=\"($1)\"" /etc/os-release; }

has_zydis_4() {
    printf '#include <Zydis/Zydis.h>\n_Static_assert(ZYDIS_VERSION >> 48 == 4, "");\n' |
        cc -fsyntax-only -x c -
}

has_static_qemu() {
    local qemu
    command -v qemu-aarch64-static && return 0
    qemu=$(command -v qemu-aarch64) && ! ldd "$qemu" | grep -F '=>'
}

group_python() {
    need python3 command -v "${PYTHON:-python3}"
    need python3-venv "${PYTHON:-python3}" -c 'import ensurepip'
}

group_engines() {
    need gcc command -v gcc
    need g++ command -v g++
    need libc6-dev has_header stdio.h
    need binutils command -v objdump
    need valgrind command -v valgrind
    need pkg-config command -v pkg-config
    need libssl-dev has_header openssl/bn.h
    need libgmp-dev has_header gmp.h
    need libzydis-dev has_zydis_4
    need libzycore-dev has_header Zycore/Defines.h
}

# Ubuntu has linux-perf from 25.10 on. harness/host.py has the same rule.
group_perf() {
    local package=linux-perf
    ! release_is '2[0-4]\.[0-9]+|25\.04' || package=linux-tools-generic
    need "$package" command -v perf
}

group_gdb() { need gdb gdb -nx -batch -ex 'python pass'; }

group_cmake() {
    need cmake command -v cmake
    need make command -v make
}

group_rust() {
    need rustc command -v rustc
    need cargo command -v cargo
}

group_go() { need golang-go command -v go; }

group_clang() {
    need clang command -v clang
    need clang-19 command -v clang-19
}

# From Debian 13 and Ubuntu 25.04 on, qemu-user is static. harness/cross.py has the same rule.
group_aarch64() {
    local qemu=qemu-user
    is_x86 || return 0
    ! release_is '1[0-2]|2[0-4]\.[0-9]+' || qemu+=-static
    need "$qemu" has_static_qemu
    need gcc-aarch64-linux-gnu command -v aarch64-linux-gnu-gcc
    need g++-aarch64-linux-gnu command -v aarch64-linux-gnu-g++
    need libc6-dev-arm64-cross test -e /usr/aarch64-linux-gnu/include/stdio.h
    need mmdebstrap command -v mmdebstrap
}

group_libraries() {
    need libmbedtls-dev has_header mbedtls/bignum.h
    need libbearssl-dev has_header bearssl/bearssl.h
    need nettle-dev has_header nettle/rsa.h
    need libgcrypt20-dev has_header gcrypt.h
    need libwolfssl-dev has_header wolfssl/options.h
    need libbotan-2-dev test -e /usr/include/botan-2/botan/monty.h
    need android-libboringssl-dev test -e /usr/include/android/openssl/bn.h
}

group_emulator() {
    is_x86 || return 0
    need bochs command -v bochs
    need bochsbios test -e /usr/share/bochs/BIOS-bochs-latest
    need bochs-term test -e /usr/lib/x86_64-linux-gnu/bochs/plugins/libbx_term_gui.so
    need vgabios test -e /usr/share/vgabios/vgabios.bin
}

group_tests() {
    need texlive-latex-recommended kpsewhich booktabs.sty
    if [ -n "${CTEXP_CROSS:-}" ]; then need lld command -v ld.lld; fi
    need openssl command -v openssl
    need curl command -v curl
    need libtommath-dev has_header tommath.h
}

group_linters() {
    need clang-format command -v clang-format
    need clang-tidy command -v clang-tidy
    need shellcheck command -v shellcheck
}

find_missing() {
    local group
    missing=()
    for group; do "group_$group"; done
}

run_apt() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq) package
    # Without --no-remove, apt would settle a conflict by removing a package of the user's.
    local install=(install -y --no-remove --no-install-recommends)
    command -v apt-get >/dev/null || return 0
    if [ "$(id -u)" -eq 0 ]; then
        echo "Installing with apt: ${missing[*]}"
    else
        command -v sudo >/dev/null || return 0
        echo "Installing with sudo and apt: ${missing[*]}"
        if [ -t 0 ]; then sudo true; else sudo -n true; fi || return 0
        apt=(sudo "${apt[@]}")
    fi
    "${apt[@]}" update || true
    "${apt[@]}" "${install[@]}" "${missing[@]}" >/dev/null && return 0
    # One unknown name fails the whole list, and other distributions name some differently.
    for package in "${missing[@]}"; do
        "${apt[@]}" "${install[@]}" "$package" >/dev/null || true
    done
}

explain_missing() {
    if has_header Zydis/Zydis.h >/dev/null 2>&1 && ! has_zydis_4 2>/dev/null; then
        echo "The prover needs Zydis 4, and this system has another version." \
            "Debian 12 and 13 have it, and Ubuntu 24.04 and 26.04."
    fi
    echo "Some packages are still missing. On Debian or Ubuntu, this adds them:"
    echo "    sudo apt-get update && sudo apt-get install ${missing[*]}"
}

find_missing "${@:2}"
[ "${#missing[@]}" -gt 0 ] || exit 0
if [ "$1" != install ]; then
    echo "${missing[*]}"
    exit 0
fi
run_apt
find_missing "${@:2}"
if [ "${#missing[@]}" -gt 0 ]; then
    explain_missing >&2
    exit 3
fi
