"""Differential tracing: what the real shared object executes and touches, secret by secret."""
