"""Policy evaluation on large sparse Markov chains, with a proven error.

The names in ``__all__`` are the public interface. Everything else may change.
"""

from sparsepe import gallery
from sparsepe._core.errors import ConvergenceError, ModelError
from sparsepe.exact.average import average_cost
from sparsepe.exact.evaluation import evaluate, evaluate_many, occupancy, resolvent
from sparsepe.exact.optimal.solving import solve, solve_average
from sparsepe.exact.stationary import stationary_distribution
from sparsepe.io import read, write
from sparsepe.models.chain import Chain
from sparsepe.models.mdp import MDP
from sparsepe.models.stopping import StoppingProblem

__version__ = "0.1.0"

__all__ = [
    "MDP",
    "Chain",
    "ConvergenceError",
    "ModelError",
    "StoppingProblem",
    "average_cost",
    "evaluate",
    "evaluate_many",
    "gallery",
    "occupancy",
    "read",
    "resolvent",
    "solve",
    "solve_average",
    "stationary_distribution",
    "write",
]
