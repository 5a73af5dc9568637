"""Confirms the prover's findings, by running the build with two inputs that differ at a site.

`findings` is the entry point. `search` tries the values from `inputs`, and `watcher` runs each with
the breakpoints that `plan` chooses. `probes` says what is recorded at a breakpoint, and `alignment`
compares two runs.
"""
