"""Regrow assets/ and the scenarios that use it: python scripts/grow_assets.py [PART]..."""

import zlib
from pathlib import Path

import click
import numpy as np

from evreef_scene.meshes import write_obj
from evreef_scenegen.grow import corals, fish, ground, vehicle
from evreef_scenegen.grow.paint import save_picture

ROOT = Path(__file__).resolve().parents[1]


def seeded(name: str) -> np.random.Generator:
    """Each asset has its own stream, so changing one leaves the others as they are."""
    return np.random.default_rng(zlib.crc32(name.encode()))


def grow_seabed(folder: Path) -> None:
    picture, rock = ground.grow_ground(seeded("seabed"))
    save_picture(folder / "seabed.jpg", picture, quality=55)
    save_picture(folder / "rock.png", rock)


def grow_corals(folder: Path) -> None:
    for form, (grow, palettes) in corals.FORMS.items():
        for variant in range(corals.VARIANTS):
            name = f"{form}_{variant}"
            growth = grow(seeded(name))
            write_obj(folder / f"{name}.obj", corals.planted(growth.mesh))
            for index, pair in enumerate(palettes.split()[variant :: corals.VARIANTS]):
                body, accent = (f"#{code}" for code in pair.split(":"))
                save_picture(folder / f"{name}_{index}.jpg", growth.skin(body, accent), quality=70)


def grow_fish(folder: Path) -> None:
    for name, species in fish.SPECIES.items():
        write_obj(folder / f"{name}.obj", fish.fish_mesh(species))
        save_picture(folder / f"{name}.jpg", fish.fish_skin(seeded(name), species), quality=90)


def grow_vehicle(folder: Path) -> None:
    for part in (vehicle.hull, vehicle.propeller, vehicle.displacement):
        write_obj(folder / f"{part.__name__}.obj", part())
    save_picture(folder / "palette.png", vehicle.palette())


GROWERS = {
    "seabed": grow_seabed,
    "corals": grow_corals,
    "fish": grow_fish,
    "bluerov2": grow_vehicle,
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(GROWERS)))
def main(parts: tuple[str, ...]) -> None:
    for part in parts or GROWERS:
        folder = ROOT / "assets" / part
        folder.mkdir(parents=True, exist_ok=True)
        GROWERS[part](folder)


if __name__ == "__main__":
    main()
