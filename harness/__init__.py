"""Manifests, builds, child processes, correctness, benchmarks and the results model."""
