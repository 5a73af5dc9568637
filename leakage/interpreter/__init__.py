"""The `interpreter` engine: checks the results of a build that this CPU cannot run."""
