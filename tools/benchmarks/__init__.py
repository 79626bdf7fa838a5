"""The suites behind tools/benchmark.py."""
