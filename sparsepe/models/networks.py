"""Chains as NetworkX graphs, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsepe._core.arrays import row_of_entry
from sparsepe._core.errors import ModelError
from sparsepe.models.entries import from_entries
from sparsepe.models.model import Model
from sparsepe.models.rows import Cost, entries_at
from sparsepe.models.states import choices, numbers


def from_graph(build: Any, graph: Any, weight: str, cost: Any, options: dict[str, Any]) -> Any:
    """``build`` is the class of chains."""
    names = list(graph)
    number = dict(zip(names, range(len(names)), strict=True))
    edges = list(
        (graph if graph.is_directed() else graph.to_directed(as_view=True)).edges(data=True)
    )
    on_edges = {key for *_, about in edges for key in about}
    on_nodes = {key for _, about in graph.nodes(data=True) for key in about}
    if weight not in on_edges and (weight != "weight" or "probability" in on_edges):
        raise ModelError(
            f"no edge has {weight!r}. Pass as weight= one of {choices(weight, on_edges)}."
        )
    if weight in on_edges and (bare := [edge[:2] for edge in edges if weight not in edge[2]]):
        raise ModelError(f"the edge {bare[0]!r} has no {weight!r}, but others do.")
    key = "cost" if cost is None else cost if isinstance(cost, str) else None
    if isinstance(cost, str) and key not in on_edges | on_nodes:
        raise ModelError(
            f"no node or edge has {key!r}. They have {choices(key, on_edges | on_nodes)}."
        )
    rows, columns = ([number[edge[end]] for edge in edges] for end in range(2))
    weights = numbers([about.get(weight, 1.0) for *_, about in edges], weight)
    paid = numbers([about.get(key, 0.0) for *_, about in edges], "cost")
    P, by_entry = from_entries(rows, columns, weights, (len(names), len(names)), paid)
    ends = [bool(flag) for _, flag in graph.nodes(data="terminal")]
    known = {
        "state_names": names,
        "discount": graph.graph.get("discount", 1.0),
        "normalize": weight not in on_edges,
        "terminal": ends if any(ends) else None,
    }
    by_node = cost if key is None else [each for _, each in graph.nodes(data=key, default=0.0)]
    chain = build(P, by_node, **known | options)
    if key is None:
        return chain
    return chain.replace(
        cost=Cost.of_entries(chain._rows, entries_at(chain._rows, by_entry), chain.cost)
    )


def to_graph(chain: Model) -> Any:
    import networkx as nx

    P, cost, name = chain.transitions, chain._cost, chain._states.name
    graph = nx.DiGraph(discount=chain.discount)
    nodes = zip(cost.row_part.tolist(), chain._ended.tolist(), strict=True)
    graph.add_nodes_from(
        (name(i), {"cost": c, "terminal": end}) for i, (c, end) in enumerate(nodes)
    )
    paid = np.zeros(P.nnz) if cost.by_entry is None else cost.by_entry
    edges = zip(*(a.tolist() for a in (row_of_entry(P), P.indices, P.data, paid)), strict=True)
    graph.add_edges_from((name(i), name(j), {"weight": p, "cost": c}) for i, j, p, c in edges)
    return graph
