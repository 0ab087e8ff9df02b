"""A single picture of a scene."""

import numpy as np

from evreef_data.camera import Camera
from evreef_data.poses import Trajectory
from evreef_scene.model import Scene
from evreef_sim.cast import Stretch
from evreef_sim.exposure import meter
from evreef_sim.quality import QUALITIES
from evreef_sim.render.water import jerlov_coefficients
from evreef_sim.renderer import COLOUR, Renderer
from evreef_sim.studio import Studio


def snapshot(scene: Scene, world_from_camera: np.ndarray, camera: Camera) -> np.ndarray:
    """(H, W, 3) sRGB bytes at time 0, in the scene's own water."""
    water = jerlov_coefficients(scene.ocean.jerlov) if scene.ocean else None
    studio = Studio(scene, camera, focus=np.tile(world_from_camera[:3, 3], (2, 1)), water=water)
    still = Stretch(0, 0, Trajectory.from_matrices([0.0], [world_from_camera]))
    (instant,) = studio.instants(still, [0])
    renderer = Renderer(studio, colour=True)
    renderer.frame(instant, QUALITIES["reference"], meter(renderer, instant)[1])
    return np.moveaxis(renderer.planes()[COLOUR], 0, -1).astype(np.uint8)
