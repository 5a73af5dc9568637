"""The parts of an audit that are specific to AArch64."""
