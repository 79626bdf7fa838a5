"""Run every check in a folder of published models: python tools/check_models.py FOLDER.

The folder has a manifest.json of files and reference values, and format_cases/ with its own.
"""

import json
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np

import sparsepe as spe

# References that are not exact were computed in doubles, from decimals that a file has rounded.
REFERENCE_ERROR = 1e-12


def load(folder: Path, entry: dict, files: list[str], check: dict) -> spe.Chain | spe.MDP:
    path, name, options = folder / files[0], check["reward"], {}
    if entry["name"] == "cage5":
        options["transpose"] = True
        marked = {"init": 0, "last": 36}
        check = check | {"target": [marked[each] for each in check.get("target", [])]}
        cost = 1 if name == "unit" else np.eye(37)[marked[name.removeprefix("label:")]]
    elif name == "out_degree":
        options["dead_ends"] = "loop"
        edges = np.loadtxt(path, dtype=int)
        cost = np.bincount(edges[:, 0], minlength=edges.max() + 1)[np.unique(edges)]
    elif entry["format"] == "storm-explicit" and "files" in entry["rewards"][name]:
        cost = [folder / file for file in entry["rewards"][name]["files"]]
    else:
        cost = 1 if name == "unit" else name.removeprefix("label:")
    options |= {"discount": check.get("discount"), "maximize": check.get("sense") == "max"}
    return spe.read(path, cost=cost, terminal=check.get("target") or None, **options)


def agrees(model: spe.Chain | spe.MDP, entry: dict, check: dict) -> tuple[bool, str]:
    choosing = isinstance(model, spe.MDP)
    if check["criterion"] == "average":
        result = (spe.solve_average if choosing else spe.average_cost)(model)
        value = result.gain[entry["initial_state"]]
    else:
        result = (spe.solve if choosing else spe.evaluate)(model, never_terminates=np.inf)
        value = result.values[entry["initial_state"]]
    expected = float(Fraction(check["exact"])) if "exact" in check else float(check["value"])
    slack = result.error_bound + REFERENCE_ERROR * abs(expected)
    close = value == expected or (np.isfinite(expected) and abs(value - expected) <= slack)
    return close, f"{value:.15g} for {expected:.15g}, bound {result.error_bound:.1e}"


def check_values(folder: Path) -> list[bool]:
    outcomes = []
    for entry in json.loads((folder / "manifest.json").read_text()):
        for files in [entry["files"], *(variant["files"] for variant in entry.get("variants", []))]:
            for check in entry["checks"]:
                model = load(folder, entry, files, check)
                sound, note = agrees(model, entry, check)
                shape = model.transitions.shape, model.transitions.nnz
                sound &= shape == ((entry["choices"], entry["states"]), entry["transitions"])
                outcomes.append(sound)
                if not sound:
                    print("WRONG", files[0], check["criterion"], check["reward"], note, shape)
        if "stationary_distribution" in entry:
            law = spe.stationary_distribution(model.replace(terminal=None))
            error = np.abs(law.probabilities - entry["stationary_distribution"]).sum()
            outcomes.append(error <= law.error_bound + REFERENCE_ERROR)
    return outcomes


def check_formats(folder: Path) -> list[bool]:
    outcomes = []
    for case in json.loads((folder / "manifest.json").read_text()):
        try:
            model = spe.read(folder / case["file"])
            loops = np.flatnonzero(model.labels["deadlock"]).tolist()
            sound, note = loops == [2, 3, 5] and "self-loop" in case["expect"], f"loops at {loops}"
        except spe.ModelError as error:
            sound, note = case["expect"].startswith("refuse"), str(error).partition(case["file"])[2]
        print("ok   " if sound else "WRONG", case["file"], note.replace("\n", " "))
        outcomes.append(sound)
    return outcomes


if __name__ == "__main__":
    models = Path(sys.argv[1])
    results = check_values(models) + check_formats(models / "format_cases")
    print(f"{sum(results)} of {len(results)} checks agree")
    sys.exit(not all(results))
