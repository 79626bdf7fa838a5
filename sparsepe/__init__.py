"""Policy evaluation on large sparse Markov chains, with a proven error.

The names in ``__all__`` are the public interface. Everything else may change.
"""

from sparsepe import gallery, plots
from sparsepe._core.errors import ConvergenceError, ModelError
from sparsepe.exact.average import average_cost
from sparsepe.exact.evaluation import evaluate, evaluate_many, occupancy, resolvent
from sparsepe.exact.optimal.solving import solve, solve_average
from sparsepe.exact.stationary import stationary_distribution
from sparsepe.io import read, write
from sparsepe.models.chain import Chain
from sparsepe.models.mdp import MDP
from sparsepe.models.stopping import StoppingProblem
from sparsepe.projection import bases as features
from sparsepe.projection.analysis import error_analysis
from sparsepe.projection.horizon import Horizon
from sparsepe.projection.mapping import bellman_mapping
from sparsepe.projection.projecting import project
from sparsepe.projection.sweeping import sweep

__version__ = "0.1.0"

__all__ = [
    "MDP",
    "Chain",
    "ConvergenceError",
    "Horizon",
    "ModelError",
    "StoppingProblem",
    "average_cost",
    "bellman_mapping",
    "error_analysis",
    "evaluate",
    "evaluate_many",
    "features",
    "gallery",
    "occupancy",
    "plots",
    "project",
    "read",
    "resolvent",
    "solve",
    "solve_average",
    "stationary_distribution",
    "sweep",
    "write",
]
