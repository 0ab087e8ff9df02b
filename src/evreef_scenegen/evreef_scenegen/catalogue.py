"""The models in `assets/corals`: FORM_VARIANT.obj, each with skins FORM_VARIANT_COLOUR.jpg."""

from pathlib import Path
from typing import NamedTuple

from evreef_scene.meshes import read_mesh
from evreef_scene.model import Look
from evreef_scenegen.placement import Model


class Habit(NamedTuple):
    share: int  # For each variant.
    scales: tuple[float, float]


HABITS = {
    "staghorn": Habit(3, (0.85, 1.45)),
    "finger": Habit(3, (0.95, 1.7)),
    "table": Habit(3, (0.7, 1.5)),
    "lettuce": Habit(2, (0.95, 1.7)),
    "brain": Habit(4, (0.7, 1.6)),
    "boulder": Habit(2, (0.7, 1.5)),
    "dome": Habit(4, (0.7, 1.6)),
    "fan": Habit(2, (0.9, 1.25)),
    "sea_rod": Habit(2, (0.8, 1.2)),
    "tube_sponge": Habit(2, (0.75, 1.3)),
    "barrel_sponge": Habit(2, (0.7, 1.3)),
    "sea_grass": Habit(2, (0.9, 1.4)),
    "rock": Habit(1, (0.6, 1.5)),
}


def read_models(assets: Path) -> list[Model]:
    models = []
    for path in sorted((assets / "corals").glob("*.obj")):
        share, scales = HABITS[path.stem.rpartition("_")[0]]
        skins = sorted(path.parent.glob(f"{path.stem}_*.jpg"))
        looks = tuple(Look(name=skin.stem, texture=skin) for skin in skins)
        models.append(
            Model(path=path, mesh=read_mesh(path), looks=looks, scales=scales, share=share)
        )
    return models
