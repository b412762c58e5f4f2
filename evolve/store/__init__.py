"""The run directory, and the SQLite file in it."""
