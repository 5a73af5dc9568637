"""`ctexp bundle` packs a run with its sources, and `ctexp reproduce` runs it again."""
