"""A progress bar that appears only on a terminal, and only once work has proved long."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

DELAY = 1.0  # Seconds of work before a bar appears.


class Bar:
    """The bar of one job. Its ``note`` and ``fraction`` may be set at any rate."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.note = ""
        self.fraction: float | None = None
        self.finished = threading.Event()

    def draw(self) -> None:
        """Keep the bar on the screen until the job ends."""
        if self.finished.wait(DELAY):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        options: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}
        with Progress(*columns, console=Console(stderr=True), transient=True, **options) as shown:
            task = shown.add_task(self.title, total=None)
            while not self.finished.wait(0.1):
                shown.update(task, description=f"{self.title} {self.note}")
                if self.fraction is not None:
                    shown.update(task, total=1, completed=min(self.fraction, 0.999))


_current: ContextVar[tuple[Bar, int] | None] = ContextVar("progress", default=None)


@contextmanager
def progress(title: str) -> Iterator[None]:
    """Mark a job. Of nested jobs, the outermost owns the bar."""
    outer = _current.get()
    bar = outer[0] if outer else Bar(title)
    token = _current.set((bar, outer[1] + 1 if outer else 0))
    painter = None
    if not outer and sys.stderr is not None and sys.stderr.isatty():
        painter = threading.Thread(target=bar.draw, daemon=True)
        painter.start()
    try:
        yield
    finally:
        _current.reset(token)
        if painter:
            bar.finished.set()
            painter.join()


def report(note: str, fraction: float | None = None) -> None:
    """Say how far the job is. Reports from inside a nested job are dropped."""
    current = _current.get()
    if current and current[1] == 0:
        current[0].note, current[0].fraction = note, fraction
