"""Optimal policies. Everything below ``solving`` minimises, and sees only rows and states."""
