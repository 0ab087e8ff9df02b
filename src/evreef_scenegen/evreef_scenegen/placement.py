"""Clusters of corals on a seafloor's vertices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evreef_data.errors import InputError
from evreef_scene.model import Body, Look, Mesh, Part
from evreef_scenegen.surfaces import upright

MAX_SLOPE_DEG = 30.0
MAX_CORALS = 10_000
GAP_M = 0.01
CENTRE_CANDIDATES = 12


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """A shape that stands on its origin and grows towards -z."""

    path: Path
    mesh: Mesh
    looks: tuple[Look, ...]
    scales: tuple[float, float] = (0.7, 1.3)
    share: int = 1  # How often it is dealt, beside the other models.


@dataclass(frozen=True, kw_only=True, eq=False)
class Coral:
    name: str
    model: Model
    look: Look
    scale: float
    world_from_body: np.ndarray

    def body(self) -> Body:
        scaling = np.diag([self.scale] * 3 + [1.0])
        part = Part(mesh=self.model.mesh, look=self.look, body_from_mesh=scaling)
        return Body(
            name=self.name, kind="static", parts=(part,), world_from_body=self.world_from_body
        )


class Sites:
    """The vertices that can carry a coral, and how much free ground lies around each.

    Every coral claims a vertical cylinder that holds all of it, and no two cylinders meet.
    """

    def __init__(
        self,
        floor: Mesh,
        source: object,
        allowed: np.ndarray | bool = True,
        central: np.ndarray | bool = True,
    ) -> None:
        """Clusters are centred on `central` vertices, and spread over `allowed` ones."""
        usable = allowed & (-floor.normals[:, 2] >= np.cos(np.radians(MAX_SLOPE_DEG)))
        if not usable.any():
            raise InputError(
                f"{source}: no vertex faces within {MAX_SLOPE_DEG:.0f} degrees of up, which is -z"
            )
        self.source = source
        self.points, self.normals = floor.vertices[usable], floor.normals[usable]
        self.plan = self.points[:, 0] + 1j * self.points[:, 1]
        self.lean = np.hypot(self.normals[:, 0], self.normals[:, 1])
        self.centres = np.flatnonzero((usable & central)[usable] | ~(usable & central).any())
        self.room_m = np.full(len(self.points), np.inf)

    def claim(self, vertices: np.ndarray, centre: np.ndarray) -> None:
        radius_m = np.hypot(*(vertices - centre)[:, :2].T).max() + GAP_M
        gaps_m = np.abs(self.plan - complex(*centre[:2])) - radius_m
        np.minimum(self.room_m, gaps_m, out=self.room_m)

    def fitting(self, model: Model, scale: float) -> np.ndarray:
        x, y, z = model.mesh.vertices.T
        return self.room_m >= scale * (np.hypot(x, y).max() + np.abs(z).max() * self.lean)


def place_corals(
    rng: np.random.Generator,
    sites: Sites,
    models: Sequence[Model],
    clusters: int,
    per_cluster: int,
) -> Iterator[Coral]:
    """Each coral takes the free vertex nearest its cluster's centre, give or take a little."""
    if clusters * per_cluster > MAX_CORALS:
        raise InputError(
            f"{clusters} clusters of {per_cluster} are more corals than fit the limit of {MAX_CORALS}"
        )
    deck = _dealt(rng, models)
    apart_m = np.full(len(sites.plan), np.inf)
    for cluster in range(clusters):
        candidates = rng.choice(sites.centres, CENTRE_CANDIDATES)
        distance_m = np.abs(sites.plan - sites.plan[candidates[apart_m[candidates].argmax()]])
        apart_m = np.minimum(apart_m, distance_m)
        cost = distance_m * rng.uniform(1.0, 1.4, len(distance_m))
        for index in range(per_cluster):
            model = next(deck)
            low, high = model.scales
            for scale in (round(low * (high / low) ** rng.random(), 3), low):
                if (free := sites.fitting(model, scale)).any():
                    break
            else:
                raise InputError(
                    f"{sites.source}: only {cluster * per_cluster + index} of "
                    f"{clusters * per_cluster} corals fit; ask for fewer, or use smaller models "
                    "or a seafloor that is larger or has more vertices"
                )
            site = np.where(free, cost, np.inf).argmin()
            pose = np.eye(4)
            pose[:3, :3] = upright(-sites.normals[site], rng.uniform(0, 2 * np.pi))
            pose[:3, 3] = sites.points[site]
            sites.claim(scale * model.mesh.vertices @ pose[:3, :3].T + pose[:3, 3], pose[:3, 3])
            yield Coral(
                name=f"coral_{cluster}_{index}_{model.path.stem}",
                model=model,
                look=model.looks[rng.integers(len(model.looks))],
                scale=scale,
                world_from_body=pose,
            )


def _dealt(rng: np.random.Generator, models: Sequence[Model]) -> Iterator[Model]:
    """Dealing from a shuffled deck keeps the mix, and so the triangle count, steady."""
    deck = np.repeat(np.arange(len(models)), [model.share for model in models])
    while True:
        yield from (models[index] for index in rng.permutation(deck))
