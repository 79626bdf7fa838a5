"""Samplers, estimators, their exact limits, and tests of other people's simulators."""
