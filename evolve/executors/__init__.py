"""Where evaluations run: in this process, or as Ray tasks."""
