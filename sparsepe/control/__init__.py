"""Approximate policy iteration, and approximate optimal stopping."""
