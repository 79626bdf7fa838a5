"""The suite for reading a large text file."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import sparsepe as spe
from benchmarks.harness import Job, measure


def ours(folder: Path) -> Job:
    spe.read(folder / "small.tra")
    return lambda: spe.read(folder / "model.tra")


def pandas(folder: Path) -> Job:
    return lambda: pd.read_csv(folder / "model.tra", sep=" ", skiprows=2, header=None).shape


def against_pandas(options: Namespace) -> None:
    """A .tra file of five lines a state, with full-length decimals, and one a tenth as long."""
    timings = []
    for states in (options.states // 10, options.states):
        with TemporaryDirectory() as name:
            folder = Path(name)
            for file, size in (("small.tra", 5_000), ("model.tra", states)):
                spe.write(spe.Chain(spe.gallery.random_chain(size).transitions), folder / file)
            own, peer = (measure(f"reading:{who}", folder, options) for who in ("ours", "pandas"))
        print(f"sparsepe {own}\npandas   {peer}\nratio    {own.seconds / peer.seconds:.2f}")
        timings.append(own)
    small, large = timings
    print(
        f"ten times the lines: {large.seconds / small.seconds:.1f} times the time, "
        f"{large.gigabytes / small.gigabytes:.1f} times the memory"
    )
