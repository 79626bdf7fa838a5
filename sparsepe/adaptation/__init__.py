"""Basis adaptation: derivatives of the projected solution, and their use to tune features."""
