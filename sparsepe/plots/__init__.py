"""Figures, with the extra ``plot``. Each function returns a Matplotlib figure."""

from sparsepe.plots.projection import bias, values
from sparsepe.plots.simulation import convergence, horizons

__all__ = ["bias", "convergence", "horizons", "values"]
