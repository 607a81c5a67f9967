"""Graph walks without recursion, so that a chain of any length is safe."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

Graph = Mapping[str, Sequence[str]]


def _depth_first(graph: Graph, starts: Iterable[str]) -> Iterator[tuple[str, str | None]]:
    """Yield (node, None) as each node is finished, and (node, ancestor) for each edge back."""
    is_open: dict[str, bool] = {}
    for start in starts:
        if start in is_open:
            continue
        is_open[start] = True
        stack = [(start, iter(graph.get(start, ())))]
        while stack:
            node, successors = stack[-1]
            successor = next(successors, None)
            if successor is None:
                stack.pop()
                is_open[node] = False
                yield node, None
            elif successor not in is_open:
                is_open[successor] = True
                stack.append((successor, iter(graph.get(successor, ()))))
            elif is_open[successor]:
                yield node, successor


def reverse(graph: Graph) -> dict[str, list[str]]:
    reversed_graph: dict[str, list[str]] = {}
    for node, successors in graph.items():
        for successor in successors:
            reversed_graph.setdefault(successor, []).append(node)
    return reversed_graph


def reachable(graph: Graph, start: str, skipped: Container[str] = ()) -> dict[str, str | None]:
    """`start` and the nodes that it leads to, nearest first, each with the node before it."""
    came_from: dict[str, str | None] = {start: None}
    queue = [start]
    for node in queue:
        for successor in graph.get(node, ()):
            if successor not in came_from and successor not in skipped:
                came_from[successor] = node
                queue.append(successor)
    return came_from


def cycles(graph: Graph) -> Iterator[list[str]]:
    """The strongly connected components that hold a cycle, by Kosaraju's algorithm."""
    finished = [node for node, ancestor in _depth_first(graph, graph) if ancestor is None]
    backwards = reverse(graph)
    assigned: set[str] = set()
    for node in reversed(finished):
        if node not in assigned:
            component = list(reachable(backwards, node, assigned))
            assigned.update(component)
            if len(component) > 1 or node in graph.get(node, ()):
                yield component


def cuts(graph: Graph, component: Sequence[str]) -> dict[str, set[str]]:
    """Edges whose removal leaves a component with no cycle."""
    members = set(component)
    inside = {node: [other for other in graph[node] if other in members] for node in component}
    found: dict[str, set[str]] = {}
    for node, ancestor in _depth_first(inside, component):
        if ancestor is not None:
            found.setdefault(node, set()).add(ancestor)
    return found
