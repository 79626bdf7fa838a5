"""Figures, with the extra ``plot``. Each function returns a Matplotlib figure."""

from sparsepe.plots.aggregation import partition, study
from sparsepe.plots.progress import adaptation, history
from sparsepe.plots.projection import bias, values
from sparsepe.plots.simulation import convergence, horizons

__all__ = [
    "adaptation",
    "bias",
    "convergence",
    "history",
    "horizons",
    "partition",
    "study",
    "values",
]
