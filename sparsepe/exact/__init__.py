"""Exact answers from a model, each with a proven error."""
