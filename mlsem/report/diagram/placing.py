"""Where the variables go.

Paths run from left to right through columns. Indicators stand in a column at either edge, in one
block for each factor, and a factor is level with its block, so that no two factors' loadings
cross. A search then orders the blocks, and moves the other variables up and down.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mlsem.report.diagram.graph import Graph
from mlsem.report.diagram.shapes import NAME_SIZE, NUMBER_SIZE, Shape, crossings, half_size

LEFT, RIGHT = -1, 1
_TRIALS = 1500  # of the search, for a graph of up to 20 paths; fewer for larger ones


@dataclass
class Block:
    """Indicators that stand together, and the variables that are level with them."""

    owners: list[str]
    items: list[str] = field(default_factory=list)
    side: int = RIGHT


@dataclass(frozen=True)
class Placement:
    """Each variable's shape, and the side of each indicator that faces outwards.

    In a `crowded` column arrows arrive from both sides, so that residuals stand above the boxes.
    """

    shapes: dict[str, Shape]
    outward: dict[str, int]
    crowded: bool


def place(graph: Graph) -> Placement:
    """Lay out a graph."""
    blocks, beyond = _blocks(graph)
    items = [name for block in blocks for name in block.items]
    inner = [name for name in graph.nodes if name not in items and name not in beyond]
    depth = _depths(graph, inner)
    last = max(depth.values())
    for block in (block for block in blocks if block.owners):
        depth |= dict.fromkeys(block.owners, max(depth[name] for name in block.owners))
        if depth[block.owners[0]] == 0 < last and not _shares_items(graph, block):
            block.side = LEFT
    outward = {name: block.side for block in blocks for name in block.items}
    column = depth | {name: -1 if side == LEFT else last + 1 for name, side in outward.items()}
    column |= dict.fromkeys(beyond, last + 2)
    # A variable that loadings would have to pass gets a level of its own.
    owners = {name for block in blocks for name in block.owners}
    first = min((depth[n] for b in blocks if b.side == RIGHT for n in b.owners), default=last)
    blocks += [Block([name]) for name in inner if name not in owners and depth[name] > first]
    halves = _halves(graph, outward)
    x = _columns(graph, column, halves, outward)
    tallest = max((2 * halves[name].imag for name in items), default=0.3)
    shared = any(len(block.owners) > 1 for block in blocks)
    pitch = tallest + (0.38 if shared or (beyond and graph.variances) else 0.12)
    y = _Search(graph, x, halves, pitch).best(blocks)
    shapes = {n: Shape(complex(x[n], y[n]), halves[n], n in graph.latent) for n in graph.nodes}
    return Placement(shapes, outward, bool(beyond))


def _blocks(graph: Graph) -> tuple[list[Block], list[str]]:
    """Give each indicator to its smallest factor, and find what stands beyond the indicators.

    Those are general factors, and covariates that predict nothing but indicators.
    """
    paths = [edge for edge in graph.edges if edge.op != "~~"]
    sources = {edge.source for edge in paths}
    measures: dict[str, list[str]] = {}
    for edge in paths:
        if edge.op == "=~" and edge.target not in graph.latent and edge.target not in sources:
            measures.setdefault(edge.source, []).append(edge.target)
    blocks: dict[str, Block] = {}
    owner: dict[str, str] = {}
    general = []
    for factor, items in sorted(measures.items(), key=lambda pair: len(pair[1])):
        taken = {owner[name] for name in items if name in owner}
        parts = [name for name in taken if set(measures[name]) < set(items)]
        free = [name for name in items if name not in owner]
        if len(parts) > 1:
            general.append(factor)
        elif 2 * len(free) < len(items):  # as a slope shares the intercept's items
            blocks[min(taken)].owners.append(factor)
            blocks[min(taken)].items += free
            owner |= dict.fromkeys(free, min(taken))
            continue
        if free:
            blocks[factor] = Block([] if factor in general else [factor], free)
            owner |= dict.fromkeys(free, factor)
    order = {name: i for i, name in enumerate(graph.nodes)}
    for block in blocks.values():
        block.owners.sort(key=order.__getitem__)
        block.items.sort(key=order.__getitem__)
    beyond = [
        name
        for name in graph.nodes
        if name in general
        or (
            name in sources - measures.keys()
            and all(e.source == name and e.target in owner for e in paths if name in e[:2])
        )
    ]
    return sorted(blocks.values(), key=lambda block: order[block.items[0]]), beyond


def _shares_items(graph: Graph, block: Block) -> bool:
    """Tell whether anything ties a block's indicators or loadings to those of another."""
    members = {*block.owners, *block.items}
    return any(
        (edge.source in members) != (edge.target in members)
        and (edge.target in block.items or edge.source in block.items or edge.op == "=~")
        and edge.target not in graph.latent
        for edge in graph.edges
    )


def _depths(graph: Graph, names: list[str]) -> dict[str, int]:
    """Count the longest way to each variable, breaking any loop where it is first met."""
    parents = {n: [e.source for e in graph.edges if e.op != "~~" and e.target == n] for n in names}
    depth: dict[str, int] = {}

    def visit(name: str) -> int:
        if name not in depth:
            depth[name] = -1
            depth[name] = 1 + max((visit(p) for p in parents[name] if p in parents), default=-1)
        return depth[name]

    for name in reversed(names):
        visit(name)
    return depth


def _halves(graph: Graph, items: dict[str, int]) -> dict[str, complex]:
    """Size the shapes to their texts, all of a kind alike."""
    halves: dict[str, complex] = {}
    for _, kind in itertools.groupby(
        sorted(graph.nodes, key=lambda n: (n in graph.latent, items.get(n, 0))),
        key=lambda n: (n in graph.latent, items.get(n, 0)),
    ):
        names = list(kind)
        sizes = np.array([half_size(graph.nodes[name], NAME_SIZE) for name in names])
        width, height = sizes.real.max(), sizes.imag.max()
        if names[0] in graph.latent:
            half = complex(max(0.42, 1.25 * width + 0.06), 1.7 * height + 0.13)
        else:
            half = complex(max(0.22, width + 0.08), height + (0.06 if names[0] in items else 0.1))
        halves |= dict.fromkeys(names, half)
    return halves


def _columns(
    graph: Graph, column: dict[str, int], halves: dict[str, complex], items: dict[str, int]
) -> dict[str, float]:
    """Space the columns, more widely where more labels must fit between them."""
    label = max((2 * half_size(e.text, NUMBER_SIZE).real for e in graph.edges), default=0)
    places, edge_of_last = {}, 0.0
    for c in sorted(set(column.values())):
        width = max(halves[name].real for name in column if column[name] == c)
        arriving = [e for e in graph.edges if max(column[n] for n in e[:2]) == c]
        fan = max(Counter(edge.source for edge in arriving).values(), default=0)
        shared = len(arriving) - len({edge.target for edge in arriving})
        steep = 0.08 * fan if c > max(map(column.__getitem__, items), default=c) >= 0 else 0
        each = 0.35 if any(edge.target in items for edge in arriving) else 0.15
        gap = 0.5 + max(label, 0.3) + min(0.07 * fan + each * shared + steep, 2.5)
        places[c] = edge_of_last + gap + width
        edge_of_last = places[c] + width
    return {name: places[c] for name, c in column.items()}


class _Search:
    """Choose heights by descent on a cost: overlaps, crossings, slopes, and the text's order."""

    def __init__(
        self, graph: Graph, x: dict[str, float], halves: dict[str, complex], pitch: float
    ) -> None:
        self.graph, self.pitch = graph, pitch
        self.at = {name: i for i, name in enumerate(graph.nodes)}
        self.x = np.array([x[name] for name in graph.nodes])
        self.height = np.array([halves[name].imag for name in graph.nodes])
        self.claim = self.height + 0.05  # more for a free variable
        self.room = 2 * self.height.max() + 0.6  # for a variable, with its variance
        ends = np.array([[self.at[e.source], self.at[e.target]] for e in graph.edges], np.intp)
        self.sources, self.targets = ends.reshape(-1, 2).T
        self.straight = self.x[self.sources] != self.x[self.targets]
        self.trials = _TRIALS * 400 // max(len(graph.edges), 20) ** 2 + 200

    def best(self, blocks: list[Block]) -> dict[str, float]:
        """Return each variable's height."""
        bound = {name for block in blocks for name in block.owners + block.items}
        free = [i for name, i in self.at.items() if name not in bound]
        names = list(self.at)
        self.claim[free] += [0.2 if names[i] in self.graph.variances else 0.08 for i in free]
        y = self._settled(blocks, free)
        cost, improved = self._cost(y), True
        while improved:
            improved = False
            for order, heights in self._moves(blocks, free, y):
                self.trials -= 1
                if self.trials < 0:
                    break
                if (lower := self._cost(heights)) < cost - 0.05:
                    blocks, y, cost, improved = order, heights, lower, True
                    break
        return dict(zip(self.at, y.tolist(), strict=True))

    def _settled(self, blocks: list[Block], free: list[int]) -> np.ndarray:
        """Stack the blocks, and put each free variable as near to its neighbours as it fits."""
        y = np.zeros(len(self.x))
        for side in (LEFT, RIGHT):
            stack = [block for block in blocks if block.side == side]
            spans = [
                max(len(b.items) * self.pitch + 0.12, len(b.owners) * self.room) for b in stack
            ]
            middles = sum(spans) / 2 - np.cumsum(spans) + np.divide(spans, 2)
            for block, span, middle in zip(stack, spans, middles, strict=True):
                step = span / max(len(block.owners), 1)
                for names, gap in ((block.items, self.pitch), (block.owners, step)):
                    y[[self.at[name] for name in names]] = middle + _spaced(len(names), gap)
        placed = np.ones(len(y), bool)
        placed[free] = False
        for x in sorted({*self.x[free]}):
            members = [i for i in free if self.x[i] == x]
            wishes = np.array([self._wish(i, y, placed) for i in members])
            y[members] = wishes
            if (-np.diff(np.sort(wishes)[::-1]) < 2 * self.claim[members].max()).any():
                ranked = np.array(members)[np.argsort(-wishes, kind="stable")]
                y[ranked] = wishes.mean() + _spaced(len(members), self.room)
            placed[members] = True
        return y

    def _wish(self, i: int, y: np.ndarray, placed: np.ndarray) -> float:
        near = np.append(self.sources[self.targets == i], self.targets[self.sources == i])
        return float(y[near[placed[near]]].mean()) if placed[near].any() else 0.0

    def _moves(
        self, blocks: list[Block], free: list[int], y: np.ndarray
    ) -> Iterator[tuple[list[Block], np.ndarray]]:
        for i, j in itertools.permutations(range(len(blocks)), 2):
            if blocks[i].side == blocks[j].side:
                order = blocks[:i] + blocks[i + 1 :]
                order.insert(j, blocks[i])
                yield order, self._settled(order, free)
        for i, j in itertools.combinations(free, 2):
            if self.x[i] == self.x[j]:
                swapped = y.copy()
                swapped[[i, j]] = y[[j, i]]
                yield blocks, swapped
        for steps, i in itertools.product((1, -1, 0.5, -0.5, 2, -2, 3, -3), free):
            moved = y.copy()
            moved[i] += steps * self.room
            yield blocks, moved

    def _cost(self, y: np.ndarray) -> float:
        gaps = np.abs(y[:, None] - y) - self.claim[:, None] - self.claim
        stacked = np.count_nonzero((self.x[:, None] == self.x) & (gaps < 0))
        points = self.x + 1j * y
        a, b = points[self.sources[self.straight]], points[self.targets[self.straight]]
        share = (self.x - a.real[:, None]) / (b - a).real[:, None]
        miss = np.abs(a.imag[:, None] + share * (b - a).imag[:, None] - y)
        struck = np.count_nonzero((share > 0.01) & (share < 0.99) & (miss < self.height + 0.25))
        rises = y[self.sources] - y[self.targets]
        slopes = (rises[self.straight] ** 2).sum() + 0.3 * np.abs(rises[~self.straight]).sum()
        disorder = np.count_nonzero(np.triu((self.x[:, None] == self.x) & (y[:, None] < y)))
        return (
            0.1 * disorder
            + 500 * stacked
            + 8 * struck
            + 0.5 * crossings(a, b, a, b).sum()
            + 0.4 * slopes
        )


def _spaced(count: int, gap: float) -> np.ndarray:
    """Return heights about zero, from the top down."""
    return ((count - 1) / 2 - np.arange(count)) * gap
