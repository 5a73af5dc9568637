"""Taint tracking: memcheck, with one secret marked undefined."""
