"""Facts on the screen, for people or as JSON."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np

from sparsepe.models.mdp import MDP
from sparsepe.models.model import Model


def of_result(
    result: Any, model: Model, criterion: str, seconds: float, exact: bool
) -> dict[str, Any]:
    """With several initial states the value is their mean; with none it is the first state's."""
    values = result.gain if hasattr(result, "gain") else result.values
    initial = model.initial_states if len(model.initial_states) else np.zeros(1, int)
    weights = None if model.start is None else model.start[initial]
    value = float(np.average(values[initial], weights=weights))
    facts: dict[str, Any] = {"states": model.n_states, "criterion": criterion}
    facts["initial_state"] = model._states.name(initial[0])
    if len(initial) > 1:
        facts["initial_state"] = f"the mean over {len(initial):,} states"
    facts["value"] = value if exact else f"{value:.10g}"
    if isinstance(model, MDP) and len(initial) == 1:
        facts["action"] = model._actions.name(result.policy[initial[0]])
    for bound in ("error_bound", "loss_bound"):
        if hasattr(result, bound):
            # Two digits, rounded up, so that what is shown is still true.
            facts[bound] = (
                getattr(result, bound) if exact else f"{getattr(result, bound) * 1.051:.2g}"
            )
    return facts | {
        "method": result.method,
        "iterations": result.iterations,
        "seconds": round(seconds, 3),
    }


def show(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        # JSON has no infinity.
        plain = {
            k: str(v) if isinstance(v, float) and not math.isfinite(v) else v
            for k, v in facts.items()
        }
        print(json.dumps(plain, default=str))
        return
    width = max(map(len, facts)) + 2
    for key, value in facts.items():
        if isinstance(value, dict):
            value = [f"{name} ({count:,})" for name, count in value.items()]
        if isinstance(value, list):
            value = ("\n" + " " * width if key == "explanation" else ", ").join(
                map(str, value)
            ) or "none"
        text = f"{value:,}" if isinstance(value, int) and key != "initial_state" else value
        print(f"{key.replace('_', ' '):<{width}}{text}")
