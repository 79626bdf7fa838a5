"""Evaluate a chain whose rows are spread over MPI ranks, with PETSc. It needs the extra ``mpi``.

Every rank makes each call, and a bad input on one raises the same error on all.
"""

from sparsepe.distributed.chain import Chain
from sparsepe.distributed.evaluation import evaluate
from sparsepe.distributed.files import read, write

__all__ = ["Chain", "evaluate", "read", "write"]
