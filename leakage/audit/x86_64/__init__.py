"""The parts of an audit that are specific to x86-64."""
