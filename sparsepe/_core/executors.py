"""Run many tasks that share one large argument: here, on an executor, or on a Dask cluster."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from sparsepe._core.progress import progress, report

Returned = TypeVar("Returned")

MOST_RESENDS = 3

_received: dict[str, Any] = {}  # In a worker: the shared argument of its latest job.


class _NotReceived:
    """A worker's answer when it does not have the shared argument yet."""


def run_all(
    title: str, task: Callable[[Any, Any], Returned], shared: Any, items: Sequence[Any],
    executor: Any = None,
) -> list[Returned]:  # fmt: skip
    """``task(shared, item)`` for each item, in order."""
    with progress(title):
        if executor is None:
            results: list[Returned] = []
            for item in items:
                _report(len(results), items)
                with progress(title):
                    results.append(task(shared, item))
            return results
        if not hasattr(executor, "submit"):
            raise TypeError("executor must be a Dask Client or a concurrent.futures executor.")
        if hasattr(executor, "scatter"):
            return _on_dask(task, shared, items, executor)
        if not isinstance(executor, ThreadPoolExecutor):
            return _on_processes(task, shared, items, executor)
        with _cancelling([executor.submit(task, shared, item) for item in items]) as futures:
            return [_report(done, items) or future.result() for done, future in enumerate(futures)]


@contextmanager
def _cancelling(futures: list[Any]) -> Iterator[list[Any]]:
    try:
        yield futures
    finally:
        for future in futures:
            future.cancel()


def _on_dask(task: Any, shared: Any, items: Sequence[Any], client: Any) -> list[Any]:
    """Dask redoes a lost worker's tasks, but cannot redo data whose last copy went with it."""
    results: list[Any] = []
    for resends in range(MOST_RESENDS, -1, -1):
        (held,) = client.scatter([_Parcel(shared)], broadcast=True, hash=False, timeout=600)
        left = [_Parcel(item) for item in items[len(results) :]]
        try:
            with _cancelling(
                [client.submit(_unpacking, task, held, item, pure=False) for item in left]
            ) as futures:
                for future in futures:
                    _report(len(results), items)
                    results.append(future.result())
            break
        except CancelledError:
            if not resends:
                raise
    return results


def _report(done: int, items: Sequence[Any]) -> Any:
    report(f"{done:,} of {len(items):,}", done / len(items))


class _Parcel:
    """Keeps Dask from searching a value for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unpacking(task: Callable[[Any, Any], Returned], shared: _Parcel, item: _Parcel) -> Returned:
    return task(shared.value, item.value)


def _on_processes(task: Any, shared: Any, items: Sequence[Any], executor: Any) -> list[Any]:
    """Tasks go out bare, and only one that a worker turns back carries the shared argument."""
    key, payload, results = uuid.uuid4().hex, pickle.dumps(shared), dict[int, Any]()
    waiting = list(reversed(range(len(items))))
    running: dict[Future[Any], int] = {}
    width = getattr(executor, "_max_workers", len(items))
    while waiting or running:
        while waiting and len(running) < width:
            number = waiting.pop()
            running[executor.submit(_remembering, task, key, None, items[number])] = number
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            number, outcome = running.pop(future), future.result()
            if isinstance(outcome, _NotReceived):
                running[executor.submit(_remembering, task, key, payload, items[number])] = number
            else:
                results[number] = outcome
                _report(len(results), items)
    return [results[number] for number in range(len(items))]


def _remembering(task: Any, key: str, payload: bytes | None, item: Any) -> Any:
    if key not in _received:
        if payload is None:
            return _NotReceived()
        _received.clear()
        _received[key] = pickle.loads(payload)
    return task(_received[key], item)
