"""The manual's examples run in a scratch folder that holds the datasets."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def scratch_folder_for_examples(request, monkeypatch):
    if request.node.path.suffix == ".md":
        folder = request.getfixturevalue("tmp_path")
        shutil.copytree(Path(__file__).parent / "datasets", folder / "datasets")
        monkeypatch.chdir(folder)
        monkeypatch.setenv("MPLBACKEND", "agg")
