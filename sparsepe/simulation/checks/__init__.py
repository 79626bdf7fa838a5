"""The tests that ``validate`` runs on trajectories."""
