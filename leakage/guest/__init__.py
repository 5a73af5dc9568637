"""The code that runs beside an implementation inside Valgrind, and the readers of its reports."""
