"""Errors, progress, compilation and threads: what every layer uses."""
