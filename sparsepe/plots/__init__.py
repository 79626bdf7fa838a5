"""Figures, with the extra ``plot``. Each function returns a Matplotlib figure."""

from sparsepe.plots.projection import bias, values

__all__ = ["bias", "values"]
