# Every compiler, tool and optional library that ctexp can use. Build it from the repository's root.
# BASE is an image with Debian's package names, such as docker.io/library/debian:trixie-slim.
ARG BASE=docker.io/library/debian:bookworm-slim
FROM ${BASE}

# '?exact-name(...)' makes apt skip a package that the release lacks, such as Clang 14 in Debian 13.
# Bochs and the tools of --target aarch64 are for an x86-64 host.
RUN apt-get update \
    && if [ "$(uname -m)" = x86_64 ]; then \
        more="bochs bochsbios vgabios bochs-term qemu-user-static mmdebstrap g++-aarch64-linux-gnu \
            gcc-aarch64-linux-gnu libc6-dev-arm64-cross"; \
    fi \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates python3 python3-venv make pkg-config \
        gcc g++ libc6-dev binutils clang '?exact-name(clang-14)' clang-19 rustc cargo cmake golang-go \
        libzydis-dev libzycore-dev \
        valgrind linux-perf ${more:-} \
        libssl-dev libgmp-dev libmbedtls-dev libbearssl-dev libgcrypt20-dev libtommath-dev \
        libwolfssl-dev '?exact-name(libbotan-2-dev)' '?exact-name(android-libboringssl-dev)' \
    && rm -rf /var/lib/apt/lists/*

COPY . /usr/src/ctexp
RUN python3 -m venv /opt/ctexp \
    && /opt/ctexp/bin/pip install --no-cache-dir \
        --constraint /usr/src/ctexp/requirements.lock /usr/src/ctexp \
    && useradd --create-home --uid 1000 ctexp \
    && install -d -o ctexp -g ctexp /work

# The caches are in /tmp so that any --user can write them.
ENV PATH=/opt/ctexp/bin:$PATH CTEXP_CACHE=/tmp/ctexp-cache MPLCONFIGDIR=/tmp/matplotlib
USER ctexp
WORKDIR /work
ENTRYPOINT ["ctexp"]
CMD ["eval"]
