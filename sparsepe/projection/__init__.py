"""Weighted Bellman equations and their projections, computed from the model."""
