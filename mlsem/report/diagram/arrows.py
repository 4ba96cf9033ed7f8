"""How arrows run and where their numbers stand: each takes the clearest of several candidates."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mlsem.report.diagram.graph import Edge, Graph
from mlsem.report.diagram.layout import Placement, place
from mlsem.report.diagram.shapes import (
    NUMBER_SIZE,
    Points,
    Shape,
    clipped,
    crossings,
    curve,
    half_size,
    within,
)

_STUB = 0.2  # the length of a residual's arrow
_PAD = 0.025 + 0.005j
_CLEAR = 0.1 + 0.08j  # the room that a number should have from lines not its own
_COVERED = 1000  # the cost of hiding anything


@dataclass
class Arrow:
    """A line with one head or two, and the box of its text, if it has one."""

    edge: Edge
    points: Points
    heads: int
    label: Shape | None = None


@dataclass
class Scene:
    """A graph with everything in its place."""

    graph: Graph
    shapes: dict[str, Shape]
    arrows: list[Arrow] = field(default_factory=list)

    def boxes(self, but: Arrow | None = None) -> tuple[Points, Points]:
        """Return the centres and half sizes of the variables, and of all labels but one."""
        labels = [a.label for a in self.arrows if a.label and a is not but]
        boxes = [*self.shapes.values(), *labels]
        return np.array([b.centre for b in boxes]), np.array([b.half for b in boxes])

    def bounds(self) -> tuple[complex, complex]:
        """Return the lower left and upper right corners, with a margin."""
        centres, halves = self.boxes()
        points = np.concatenate(
            [centres - halves, centres + halves, *(a.points for a in self.arrows)]
        )
        x, y = points.real, points.imag
        return complex(x.min() - 0.1, y.min() - 0.1), complex(x.max() + 0.1, y.max() + 0.1)

    def overlaps(self) -> int:
        """Count the texts that touch another, and the variables that an arrow runs through."""
        centres, halves = self.boxes()
        touching = within(centres, centres, halves[:, None] + halves - 1e-9).sum() - len(centres)
        return int(touching // 2 + sum(self.struck(a.edge, a.points, 1.0) for a in self.arrows))

    def struck(self, edge: Edge, points: Points, reach: float) -> int:
        """Count the variables, other than its own two, that a line comes this close to."""
        centres, halves = (x[: len(self.shapes)] for x in self.boxes())
        near = within(points, centres, halves * reach).any(0)
        return sum(
            name not in edge[:2] and bool((shape.reach(points) < reach).any())
            for (name, shape), is_near in zip(self.shapes.items(), near, strict=True)
            if is_near
        )


def arrange(graph: Graph) -> Scene:
    """Place the variables, and then the arrows from the least free to the most."""
    placement = place(graph)
    scene, outward = Scene(graph, placement.shapes), placement.outward
    residuals = {}
    for name in (name for name in graph.variances if name in outward):
        direction = 1j if placement.crowded else outward[name]
        scene.arrows.append(arrow := _variance(scene, name, direction))
        if not placement.crowded and arrow.label:
            residuals[name] = arrow.label

    def span(edge: Edge) -> float:
        return abs(scene.shapes[edge.source].centre - scene.shapes[edge.target].centre)

    for edge in sorted(graph.edges, key=lambda edge: (edge.op == "~~", edge.op == "~", span(edge))):
        scene.arrows.append(_route(scene, edge, _ways(edge, placement, residuals)))
    paths = [arrow for arrow in scene.arrows if arrow.edge.text and not arrow.label]
    for name in (name for name in graph.variances if name not in outward):
        scene.arrows.append(_freest_variance(scene, name))
    for arrow in paths * 2:  # the second time round, each knows where all the others are
        arrow.label = _label(scene, arrow)
    return scene


def _ways(
    edge: Edge, placement: Placement, residuals: dict[str, Shape]
) -> Iterator[tuple[float, Points]]:
    """Yield the curves that an edge might take, each with its cost. The best is the first."""
    source, target = placement.shapes[edge.source], placement.shapes[edge.target]
    start, end = source.centre, target.centre
    sides = [placement.outward.get(n) for n in edge[:2]]
    if sides[0] and sides[0] == sides[1]:  # an arc outside the column, between the residuals
        ends = [residuals.get(name, placement.shapes[name]).rim(sides[0]) for name in edge[:2]]
        way = ends[1] - ends[0]
        for lane in range(8):
            sagitta = (0.2 + 0.1 * abs(way) + 0.32 * lane) * sides[0] * -np.sign(way.imag)
            yield lane, curve(ends[0], ends[1], sagitta)
        return
    # An indicator is met at the middle of its side, so that no arrow grazes its neighbours.
    across = np.sign((end - start).real)
    start = source.rim(across) if sides[0] else start
    end = target.rim(-across) if sides[1] else end
    if edge.op != "~~":
        yield 0, clipped(curve(start, end), source, target)
    usual = 0.2 * abs(end - start) + (0.1 if across else source.half.real)
    leftwards = np.sign((end - start).imag) or 1
    sizes = (1, 0.75, 1.3, 1.7) if edge.op == "~~" else (0.35, 0.6, 0.9, 1.3, 1.7)
    for cost, size in enumerate(sizes, 0 if edge.op == "~~" else 8):
        for side in (leftwards, -leftwards):
            yield cost, clipped(curve(start, end, side * size * usual), source, target)


def _route(scene: Scene, edge: Edge, ways: Iterator[tuple[float, Points]]) -> Arrow:
    """Take the way that strikes no variable, lies on no other arrow, and crosses few paths."""
    paths = [a.points for a in scene.arrows if a.edge.op != "~~"]
    starts, ends = (np.array([points[i] for points in paths], complex) for i in (0, -1))
    twins = [a.points for a in scene.arrows if {*a.edge[:2]} == {*edge[:2]}]
    arcs = [a.points for a in scene.arrows if a.edge.op == "~~" and not a.label]
    least, best = np.inf, np.empty(0, complex)
    for cost, points in ways:
        if cost >= least:
            break
        middle = points[len(points) // 2]
        cost += _COVERED * scene.struck(edge, points, 1.2)
        cost += _COVERED * sum(np.abs(twin - middle).min() < 0.25 for twin in twins)
        if edge.op == "~~":  # its middle must be clear, for its number, and so must the others'
            gaps = [(arc - middle, points - arc[len(arc) // 2]) for arc in arcs]
            cost += 10 * sum(np.abs(np.concatenate(gap)).min() < 0.19 for gap in gaps)
            cost += sum(np.abs(path - middle).min() < 0.45 for path in paths)
            coarse = points[np.linspace(0, len(points) - 1, 9).astype(int)]
            cost += 2 * crossings(coarse[:-1], coarse[1:], starts, ends).sum()
        if cost < least:
            least, best = cost, points
    return Arrow(edge, best, 2 if edge.op == "~~" else 1)


def _variance(scene: Scene, name: str, direction: complex) -> Arrow:
    """Draw a residual as a short arrow from its number, and a variance as a loop."""
    edge, shape = scene.graph.variances[name], scene.shapes[name]
    if name in scene.graph.endogenous:
        rim = shape.rim(direction)
        far = rim + (_STUB * (0.75 if direction == 1j else 1)) * direction
        points, heads = curve(far, rim), 1
    else:
        turn = np.exp(1j * np.linspace(-np.pi, np.pi, 60))
        loop = shape.rim(direction) + direction * (0.07 + 0.13 * turn)
        points, heads = clipped(loop, shape, shape), 2
        far = shape.rim(direction) + 0.22 * direction
    half = half_size(edge.text, NUMBER_SIZE) + _PAD
    offset = direction * max(abs(direction.real), abs(direction.imag)) ** -1
    centre = far + complex(offset.real * half.real, offset.imag * half.imag)
    return Arrow(edge, points, heads, Shape(centre, half))


def _freest_variance(scene: Scene, name: str) -> Arrow:
    lines = np.concatenate([np.empty(0), *(arrow.points for arrow in scene.arrows)])
    centres, halves = scene.boxes()

    def cost(arrow: Arrow) -> float:
        assert arrow.label is not None
        centre, half = arrow.label.centre, arrow.label.half
        near = lines[np.abs(lines - centre) < 0.7]
        touched = within(near, centre, half + 0.04 + 0.04j).sum()
        touched += (np.abs(near[:, None] - arrow.points).min(1) < 0.07).sum()
        return _COVERED * within(centre, centres, halves + half).sum() + touched

    directions = np.exp(1j * np.radians([90, 270, 0, 180, 60, 120, 300, 240, 30, 150, 330, 210]))
    return min((_variance(scene, name, direction) for direction in directions), key=cost)


def _label(scene: Scene, arrow: Arrow) -> Shape:
    """Put the text on its line, where it hides no other text and as few other lines as can be."""
    half = half_size(arrow.edge.text, NUMBER_SIZE) + _PAD
    points = arrow.points
    shares = np.linspace(0.1, 0.9, 41)
    spots = np.interp(shares, np.linspace(0, 1, len(points)), points)
    ideal = 0.6 if arrow.edge.op == "=~" else 0.5
    centres, halves = scene.boxes(but=arrow)
    costs = np.abs(shares - ideal) + _COVERED * within(spots, centres, halves + half).sum(1)
    costs += 2 * within(spots, centres, halves + half + 0.06 + 0.04j).sum(1)
    costs += 20 * within(spots, points[[0, -1]], half + 0.1 + 0.1j).sum(1)  # the arrowheads
    lines = np.concatenate([np.empty(0), *(a.points for a in scene.arrows if a is not arrow)])
    middle = (spots.real.min() + spots.real.max() + 1j * (spots.imag.min() + spots.imag.max())) / 2
    extent = complex(np.ptp(spots.real), np.ptp(spots.imag)) / 2 + half + _CLEAR
    near = lines[within(lines, middle, extent)[:, 0]]
    costs += within(spots, near, half).sum(1) + 0.05 * within(spots, near, half + _CLEAR).sum(1)
    return Shape(spots[costs.argmin()], half)
