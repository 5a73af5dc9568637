"""Timing tests: fixed against random inputs, in adjacent pairs."""
