"""Draw the manual's figures: python tools/figures.py [NAME ...]."""

import sys
from pathlib import Path

import numpy as np

import sparsepe as spe

FOLDER = Path(__file__).parents[1] / "docs" / "figures"


def countdown():
    """Example 2.1 of Weighted Bellman Equations: its table and its Figure 2."""
    chain, count = spe.gallery.countdown(), np.arange(51)
    lams = {"TD(0)": 0, "TD(0.9)": 0.9}
    lams |= {f"λ = 0.9 on {first}..50": 0.9 * (count >= first) for first in (40, 45)}
    fits = {}
    print(f"{'':<20}" + "".join(f"{t:>12}" for t in ("bias ratio", "α", "α/√(1 − α²)", "B", "r")))
    for name, lam in lams.items():
        horizon = spe.Horizon.geometric(lam)
        fits[name] = spe.project(chain, count, horizon=horizon)
        found = spe.error_analysis(chain, count, horizon=horizon)
        row = found.bias_ratio, found.contraction, found.contraction_factor, found.bias_factor
        print(f"{name:<20}" + "".join(f"{x:12.6f}" for x in (*row, *fits[name].coefficients)))
    return spe.plots.values(chain, fits)


FIGURES = {draw.__name__: draw for draw in (countdown,)}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or FIGURES:
        FIGURES[name]().savefig(FOLDER / f"{name}.png", dpi=90)
        print(f"Wrote docs/figures/{name}.png.")
