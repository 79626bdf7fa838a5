"""Numba kernels that compile together, once, and only when a problem is large enough.

A kernel has one signature, read from its annotations, so no later input causes a new compilation.
"""

import inspect
import sys
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

Returned = TypeVar("Returned")
Function = TypeVar("Function", bound=Callable[..., Any])

# Up to this many array elements, running a kernel as Python beats loading the compiler.
INTERPRETED = 2_000

unsigned: Any = np.uint64  # In a kernel, an index of this type needs no test for a negative one.

signed: Any = np.int64  # Numba's int() keeps a number unsigned, and mixing the two makes a float.

_kernels: list["Kernel[Any]"] = []
_helpers: list[tuple[Callable[..., Any], Callable[[], Any] | None]] = []
_lock = threading.Lock()


class Kernel(Generic[Returned]):
    """A loop over arrays, which releases the GIL once compiled."""

    def __init__(
        self, function: Callable[..., Returned], *, fused: bool = True, allocates: bool = False
    ) -> None:
        self.function, self.fused, self.allocates = function, fused, allocates
        self.layer = function.__module__.rpartition(".")[0]
        self.compiled: Callable[..., Returned] | None = None
        _kernels.append(self)

    def __call__(self, *args: Any) -> Returned:
        if self.compiled is None:
            if max(arg.size for arg in args if isinstance(arg, np.ndarray)) <= INTERPRETED:
                with np.errstate(all="ignore"):
                    return self.function(*args)
            compile_layer(self.layer)
        assert self.compiled is not None
        return self.compiled(*args)


def strict_kernel(function: Callable[..., Returned]) -> Kernel[Returned]:
    """A kernel that rounds every operation as written, as proofs about rounding require."""
    return Kernel(function, fused=False)


def allocating_kernel(function: Callable[..., Returned]) -> Kernel[Returned]:
    """A kernel that makes arrays. The others count no references, which is quicker."""
    return Kernel(function, allocates=True)


def helper(function: Function) -> Function:
    """Let kernels of the same file call this function."""
    _helpers.append((function, None))
    return function


def compiled_as(load: Callable[[], Any]) -> Callable[[Function], Function]:
    """As ``helper``, but compiled kernels call what ``load`` returns in its place."""

    def register(function: Function) -> Function:
        _helpers.append((function, load))
        return function

    return register


def compile_layer(layer: str) -> None:
    """Load all kernels of one subpackage from the disk cache, compiling those it lacks."""
    import numba
    from numba.core import event
    from numba.extending import overload, register_jitable

    import sparsepe._core.lowering  # noqa: F401

    njit: Any = numba.njit  # Its stub lacks the last option below.

    class Notice(event.Listener):
        given = False

        def on_start(self, event: object) -> None:
            if not self.given:
                print("sparsepe: compiling its kernels, which happens once.", file=sys.stderr)
            self.given = True

        def on_end(self, event: object) -> None:
            pass

    with _lock, event.install_listener("numba:compile", Notice()):
        while _helpers:
            function, load = _helpers.pop()
            if load is None:
                register_jitable(_nrt=False, forceinline=True)(function)
            else:
                overload(function, strict=False)(lambda *_, load=load: load())
        for kernel in _kernels:
            if kernel.layer == layer and kernel.compiled is None:
                kernel.compiled = njit(
                    _signature(kernel.function),
                    cache=True,
                    nogil=True,
                    error_model="numpy",
                    fastmath={"contract"} if kernel.fused else False,
                    no_cfunc_wrapper=True,
                    _nrt=kernel.allocates,
                )(kernel.function)


def _signature(function: Callable[..., Any]) -> tuple[Any, ...]:
    from numba import types

    known = {"Index": types.uint32, "int": types.int64, "float": types.float64}
    known["bool"] = types.boolean
    for name, element, dimensions in (
        ("Floats", types.float64, 1),
        ("Indices", types.uint32, 1),
        ("Bytes", types.uint8, 1),
        ("Shorts", types.uint16, 1),
        ("Offsets", types.int32, 1),
        ("Mask", types.boolean, 1),
        ("Table", types.float64, 2),
        ("IndexTable", types.uint32, 2),
    ):
        known[name] = types.Array(element, dimensions, "C", readonly=True)
        known["Out" + name] = types.Array(element, dimensions, "C")

    def named(name: str) -> Any:
        if name in known:
            return known[name]
        bundle = function.__globals__[name]  # A NamedTuple.
        fields = [named(hint.__forward_arg__) for hint in bundle.__annotations__.values()]
        return types.BaseTuple.from_types(fields, bundle)

    return tuple(named(p.annotation) for p in inspect.signature(function).parameters.values())
