"""Evaluating on Ray. Every use of its private API is in `internals.py`."""
