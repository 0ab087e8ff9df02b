"""The built-in scenes, regrown in memory from a seed."""

from evreef.share import share_dir
from evreef_data.errors import InputError
from evreef_scene.model import Scene
from evreef_scenegen.catalogue import read_models
from evreef_scenegen.reef import ReefConfig, reef_scene, seabed_sites, seeded_corals, seeded_seabed

__all__ = ["BUILTIN_SCENES", "ReefConfig", "builtin_scene"]

BUILTIN_SCENES = ("reef", "rocky")
_DEFAULTS = ReefConfig()


def builtin_scene(name: str, seed: int, config: ReefConfig = _DEFAULTS) -> Scene:
    """`rocky` is the seabed of `reef` without its corals. Neither holds a robot."""
    if name not in BUILTIN_SCENES:
        raise InputError(f"{name}: not a built-in scene; choose {' or '.join(BUILTIN_SCENES)}")
    assets = share_dir() / "assets"
    seabed = seeded_seabed(seed, assets, config)
    if name == "rocky":
        return reef_scene(seabed, [], name)
    corals = seeded_corals(seed, seabed_sites(seabed, config), read_models(assets), config)
    return reef_scene(seabed, corals, name)
