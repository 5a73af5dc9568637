name: ctexp

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: debian:bookworm
    steps:
      - run: apt-get update && apt-get install -y git make
      - uses: actions/checkout@v7
      - run: make lint test-all

  # The baseline and the linters' versions are Debian 12's, so this job checks only the claims.
  debian-13:
    runs-on: ubuntu-latest
    container: debian:trixie
    steps:
      - run: apt-get update && apt-get install -y git make
      - uses: actions/checkout@v7
      - run: make eval ARGS="--profile quick --engines check,prove,ctgrind,trace,ops"

  arm:
    runs-on: ubuntu-24.04-arm
    container: debian:bookworm
    steps:
      - run: apt-get update && apt-get install -y git make
      - uses: actions/checkout@v7
      - run: make eval ARGS="--profile quick --tolerance 1%"
      - if: ${{ !cancelled() }}
        run: make test-quick

  arm-from-x86:
    runs-on: ubuntu-latest
    container: debian:bookworm
    steps:
      - run: apt-get update && apt-get install -y git make
      - uses: actions/checkout@v7
      - run: make eval ARGS="--target aarch64 --profile quick"

  gate:
    runs-on: ubuntu-latest
    container: debian:bookworm
    permissions:
      actions: read # The upload needs this in a private repository.
      contents: read
      security-events: write
    steps:
      - run: apt-get update && apt-get install -y git make
      - uses: actions/checkout@v7
      - id: gate
        run: echo "arguments=$(make gate-arguments)" >> "$GITHUB_OUTPUT"
      - uses: ./
        with:
          run: ${{ steps.gate.outputs.arguments }}

  kernels:
    runs-on: ubuntu-latest
    container: debian:bookworm
    steps:
      - run: apt-get update && apt-get install -y git make
      - uses: actions/checkout@v7
      - run: make kernels

  # Tries the action directly on the runner, where it must install through sudo.
  ubuntu:
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v7
      - uses: ./
        with:
          run: eval ladder --profile quick --engines check,prove,ctgrind,trace
          name: ubuntu

  # The runners' CPUs vary, and shards merge only if they built the same code. Hence --target.
  shards:
    runs-on: ubuntu-latest
    container: debian:bookworm
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - run: apt-get update && apt-get install -y git make
      - uses: actions/checkout@v7
      - run: >-
          make eval ARGS="--target x86-64-adx --profile quick --tolerance 1% --seed 1
          --shard ${{ matrix.shard }}/${{ strategy.job-total }}"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: results/latest

  merge:
    needs: shards
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    container: debian:bookworm
    steps:
      - run: apt-get update && apt-get install -y git make
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
      - run: make setup
      # This fails if a shard failed or is missing.
      - run: .venv/bin/ctexp report shards/* --out results/latest
