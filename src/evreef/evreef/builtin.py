"""The built-in scenes: reefs, regrown in memory from a seed, and the test pool."""

from functools import cache
from typing import Any

from evreef.pool import SWEEPS
from evreef.share import share_dir
from evreef_data.config import read_yaml
from evreef_data.errors import InputError
from evreef_scene.load import load_scene
from evreef_scene.model import Scene
from evreef_scenegen.catalogue import read_models
from evreef_scenegen.reef import ReefConfig, reef_scene, seabed_sites, seeded_corals, seeded_seabed

__all__ = ["BUILTIN_SCENES", "GROWN_SCENES", "ReefConfig", "builtin_scene", "scene_settings"]

GROWN_SCENES = ("reef", "rocky")
BUILTIN_SCENES = (*GROWN_SCENES, *SWEEPS)
_DEFAULTS = ReefConfig()


def builtin_scene(name: str, seed: int, config: ReefConfig = _DEFAULTS) -> Scene:
    """`rocky` is the seabed of `reef` without its corals. None holds a robot."""
    if name not in BUILTIN_SCENES:
        raise InputError(f"{name}: not a built-in scene; choose {', '.join(BUILTIN_SCENES)}")
    if name not in GROWN_SCENES:
        return load_scene(share_dir() / "scenarios" / f"{name}.scn")
    assets = share_dir() / "assets"
    seabed = seeded_seabed(seed, assets, config)
    if name == "rocky":
        return reef_scene(seabed, [], name)
    corals = seeded_corals(seed, seabed_sites(seabed, config), read_models(assets), config)
    return reef_scene(seabed, corals, name)


@cache
def scene_settings(name: str) -> dict[str, Any]:
    """The settings that a scene brings, in place of the defaults."""
    return read_yaml(share_dir() / "config" / "scenes" / f"{name}.yaml") if name in SWEEPS else {}
