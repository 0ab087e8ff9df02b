"""A single picture of a scene."""

import numpy as np

from evreef_data.camera import Camera
from evreef_data.poses import Trajectory
from evreef_scene.model import Scene
from evreef_sim.cast import Stretch
from evreef_sim.conditions import Conditions, jerlov_water
from evreef_sim.exposure import meter
from evreef_sim.quality import QUALITIES
from evreef_sim.renderer import COLOUR, Renderer
from evreef_sim.studio import Studio


def snapshot(
    scene: Scene,
    world_from_camera: np.ndarray,
    camera: Camera,
    conditions: Conditions | None = None,
) -> np.ndarray:
    """(H, W, 3) sRGB bytes at time 0; by default in the scene's own water."""
    conditions = conditions or Conditions(
        water=jerlov_water(scene.ocean.jerlov) if scene.ocean else None
    )
    studio = Studio(scene, camera, conditions, focus=np.tile(world_from_camera[:3, 3], (2, 1)))
    still = Stretch(0, 0, Trajectory.from_matrices([0.0], [world_from_camera]))
    (instant,) = studio.instants(still, [0])
    renderer = Renderer(studio, colour=True)
    _, film = meter(renderer, instant)
    _, surface = renderer.frame(instant, QUALITIES["reference"])
    renderer.develop(surface, instant, film, instant)
    return np.moveaxis(renderer.planes()[COLOUR], 0, -1).astype(np.uint8)
