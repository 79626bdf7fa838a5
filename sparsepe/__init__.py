"""Policy evaluation on large sparse Markov chains, with a proven error.

The names in ``__all__`` are the public interface. Everything else may change.
"""

from sparsepe import gallery, plots
from sparsepe._core.errors import ConvergenceError, ModelError
from sparsepe.exact.average import average_cost
from sparsepe.exact.evaluation import evaluate, evaluate_many, occupancy, resolvent
from sparsepe.exact.optimal.solving import solve, solve_average
from sparsepe.exact.stationary import stationary_distribution
from sparsepe.io import read, read_log, write
from sparsepe.models.chain import Chain
from sparsepe.models.mdp import MDP
from sparsepe.models.stopping import StoppingProblem
from sparsepe.models.trajectories import Trajectories
from sparsepe.projection import bases as features
from sparsepe.projection.analysis import error_analysis
from sparsepe.projection.horizon import Horizon
from sparsepe.projection.mapping import bellman_mapping
from sparsepe.projection.projecting import project
from sparsepe.projection.sweeping import sweep
from sparsepe.simulation.estimators import LSPE, LSTD, TD, MonteCarlo
from sparsepe.simulation.plan import Sampling
from sparsepe.simulation.replicates import replicate
from sparsepe.simulation.sampler import simulate
from sparsepe.simulation.validation import assert_valid, validate

__version__ = "0.1.0"

__all__ = [
    "LSPE",
    "LSTD",
    "MDP",
    "TD",
    "Chain",
    "ConvergenceError",
    "Horizon",
    "ModelError",
    "MonteCarlo",
    "Sampling",
    "StoppingProblem",
    "Trajectories",
    "assert_valid",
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
    "read_log",
    "replicate",
    "resolvent",
    "simulate",
    "solve",
    "solve_average",
    "stationary_distribution",
    "sweep",
    "validate",
    "write",
]
