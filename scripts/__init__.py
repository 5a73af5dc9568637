"""What people run: the command line, reports and set-up."""
