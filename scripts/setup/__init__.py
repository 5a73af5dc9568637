"""The commands for getting started: `ctexp doctor` and `ctexp new`."""
