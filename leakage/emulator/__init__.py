"""Runs AVX-512 IFMA code under Bochs, for its results and its traces. Never for its speed."""
