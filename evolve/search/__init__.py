"""The config, and the loop: ask, evaluate, record, tell."""
