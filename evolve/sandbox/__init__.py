"""Running a user's code: in a child process, with its limits, its files and its output. No Ray."""
