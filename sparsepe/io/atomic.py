"""Write files whole, or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. On success, it and any files written beside it move into place."""
    with TemporaryDirectory(dir=path.parent, prefix=".sparsepe-") as folder:
        yield Path(folder, path.name)
        for written in sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name):
            os.replace(written, path.with_name(written.name))
