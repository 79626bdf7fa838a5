"""The explicit formats of PRISM and Storm, which share their suffixes and most of their lines."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from sparsepe._core.arrays import Floats, Integers, Mask
from sparsepe._core.errors import ModelError
from sparsepe.io.draft import Draft, Payment
from sparsepe.io.formats.transitions import read_file, read_transitions
from sparsepe.io.lines import Lines
from sparsepe.io.source import Source, blaming, plain_name

REWARD_SUFFIXES = ".srew", ".trew", ".rew"
SECTIONS = {
    "States": ".sta",
    "Labels": ".lab",
    "State rewards": ".srew",
    "Transition rewards": ".trew",
}
REWARD_NAME = r'^# *Reward structure:? *(?:"(.*)")?[ \t]*\n'


def read(source: Source) -> Draft:
    """A .tra file and its companions, or one .pexp file with the same as sections."""
    if source.suffix == ".pexp":
        text, parts = _sections(source.text(), source.path)
        draft = read_transitions(text)
    else:
        draft = read_file(source)
        texts = ((path, Source(path, source.encoding).text()) for path in companions(source.path))
        parts = [(path, plain_name(path).suffix, content, 0) for path, content in texts]
    for number, (path, kind, content, offset) in enumerate(parts):
        with blaming(path):
            if kind == ".lab":
                _add_labels(draft, content, offset)
            elif kind == ".sta":
                draft.coordinates = _valuations(content, draft.size, offset)
            else:
                found = re.search(REWARD_NAME, content, re.MULTILINE)
                plain = plain_name(path)
                name = (found and found[1]) or (plain.name if kind == ".rew" else plain.stem)
                if path == source.path and not (found and found[1]):
                    # An unnamed structure is a section of states and the next, of transitions.
                    name = f"reward{sum(part[1] == kind for part in parts[: number + 1])}"
                payment = read_rewards(draft, content, kind, offset)
                draft.costs[name] = draft.costs.get(name, Payment()) + payment
    if draft.start is None:
        draft.start = 0
    return draft


def _sections(text: str, path: Path) -> tuple[str, list[tuple[Path, str, str, int]]]:
    header = rf"(?:{REWARD_NAME})?^# *({'|'.join(SECTIONS)})[ \t]*$"
    found = list(re.finditer(header, text, re.MULTILINE))
    cuts = [match.start() for match in found] + [len(text)]
    return text[: cuts[0]], [
        (path, SECTIONS[match[2]], text[match.start() : end], text.count("\n", 0, match.start()))
        for match, end in zip(found, cuts[1:], strict=True)
    ]


def companions(main: Path) -> list[Path]:
    """Files named after the main one, or else after the start of its name, up to a dot."""
    beside = {plain_name(path).name: path for path in sorted(main.parent.iterdir(), reverse=True)}
    own = stem = plain_name(main).stem
    models = {name[:-4] for name in beside if name.endswith(".tra")} - {own}
    while stem not in models:
        pattern = re.compile(re.escape(stem) + r"(\.lab|\.sta|\d*\.[st]rew|(\..+)?\.rew)")
        rivals = tuple(f"{model}." for model in models if len(model) > len(stem))
        names = [name for name in beside if pattern.fullmatch(name) and not name.startswith(rivals)]
        if names or "." not in stem:
            return [beside[name] for name in sorted(names, key=lambda name: (len(name), name))]
        stem = stem.rpartition(".")[0]
    return []


def label_masks(
    size: int, states: Integers, codes: Integers, sets: list[list[str]]
) -> dict[str, Mask]:
    """Masks by label, where each of the states has the set of labels with its code."""
    holders: dict[str, list[int]] = defaultdict(list)
    for code, names in enumerate(sets):
        for name in names:
            holders[name].append(code)
    return {
        name: np.bincount(states[np.isin(codes, held)], minlength=size) > 0
        for name, held in holders.items()
    }


def _add_labels(draft: Draft, text: str, offset: int) -> None:
    if storm := re.match(r"\s*#DECLARATION\s(.*?)#END", text, re.DOTALL):
        head, names = storm, {name: name for name in storm[1].split()}
    elif prism := re.search(r'\A(?:\s*#.*\n)*\s*((?:\d+="[^"\n]*"[ \t]*)+)$', text, re.MULTILINE):
        head, names = prism, dict(re.findall(r'(\d+)="([^"]*)"', prism[1]))
    else:
        raise ModelError('line 1: expected #DECLARATION ... #END, or labels such as 0="init".')
    lines = Lines(text[head.end() :], blanks=":", offset=offset + head[0].count("\n"))
    states, (codes, texts) = lines.integers(0, "the state", draft.size), lines.rest(1)
    declared = np.array([set(each.split()) <= names.keys() for each in texts], bool)
    lines.require(declared[codes], "a label is not declared")
    sets = [[names[key] for key in each.split()] for each in texts]
    nowhere = dict.fromkeys(names.values(), np.zeros(draft.size, bool))
    draft.labels = nowhere | label_masks(draft.size, states, codes, sets)
    if (initial := draft.labels.get("init")) is not None and initial.any():
        if draft.start is not None and not np.array_equal(initial, draft.start):
            raise ModelError("the label init disagrees with the initial states of the transitions.")
        draft.start = initial


def _valuations(text: str, size: int, offset: int) -> Floats | None:
    lines = Lines(text.replace("true", "1").replace("false", "0"), blanks=":(),", offset=offset)
    if len(lines) != size + 1:
        raise ModelError(f"expected a header and {size:,} states, but found {len(lines):,} lines.")
    width, lines = int(lines.count[0]), lines[1:]
    lines.require_fields(width + 1, width + 1, f"a state and {width} values")
    lines.require(lines.integers(0, "the state") == np.arange(size), "the states are out of order")
    return np.column_stack([lines.reals(k + 1, "a value") for k in range(width)])


def read_rewards(draft: Draft, text: str, kind: str, offset: int = 0) -> Payment:
    """PRISM's files begin with counts. Storm's do not, and their width tells their kind."""
    lines, choosing = Lines(text, offset=offset), draft.state_of_row is not None
    if kind == ".rew":
        lines = lines[1:] if len(lines) and not lines.words(0)[0][0].isdigit() else lines
        width = 2 if not len(lines) or lines.count[0] == 2 else 3 + choosing
    else:
        if not len(lines):
            raise ModelError("the line of counts is missing.")
        head, lines, width = lines[:1], lines[1:], 2 if kind == ".srew" else 3 + choosing
        head.require_fields(max(2, width - 1), max(2, width - 1), "a line of counts")
        head.require(
            head.integers(0, "a count") == draft.size, f"the model has {draft.size} states"
        )
        agrees = head.integers(head.count - 1, "a count") == len(lines)
        head.require(agrees, f"the last count disagrees with the {len(lines):,} lines that follow")
    form = "state reward" if width == 2 else f"source {'choice ' * choosing}target reward"
    lines.require_fields(width, width + (width > 2), repr(form))
    rows, amounts = lines.integers(0, "the state", draft.size), lines.reals(width - 1, "the reward")
    if width == 2:
        lines.require(np.bincount(rows, minlength=1)[rows] == 1, "this state has two rewards")
        return Payment(np.bincount(rows, amounts, draft.size))
    if draft.state_of_row is not None:
        first, last = (
            np.searchsorted(draft.state_of_row, rows, side) for side in ("left", "right")
        )
        rows = first + lines.integers(1, "the choice", 2**31)
        lines.require(rows < last, "the state has no such choice")
    targets = lines.integers(width - 2, "the target", draft.size)
    payment, known = draft.entry_payment(rows, targets, amounts)
    lines.require(known, "the model has no such transition")
    return payment
