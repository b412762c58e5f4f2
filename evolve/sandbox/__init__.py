"""Running a user's code: its files as they were at the start, its output, and its limits."""
