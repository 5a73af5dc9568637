"""`ctexp export`, which turns a run into CSV files, LaTeX tables and figures for a paper."""
