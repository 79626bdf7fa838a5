"""Settings that the tests share with the manual's examples."""

import os
import shutil
from pathlib import Path

import pytest

# Tests run side by side, where idle BLAS threads would spin on the same cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--all-seeds", action="store_true", help="ten times the property tests")


@pytest.fixture(autouse=True)
def scratch_folder_for_examples(request, monkeypatch):
    if request.node.path.suffix == ".md":
        folder = request.getfixturevalue("tmp_path")
        shutil.copytree(Path(__file__).parent / "datasets", folder / "datasets")
        monkeypatch.chdir(folder)
        monkeypatch.setenv("MPLBACKEND", "agg")
