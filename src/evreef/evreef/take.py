"""From settings to a scene, a flight and a simulator that are ready to record."""

import itertools
import logging
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from evreef.builtin import BUILTIN_SCENES, builtin_scene
from evreef.fish import FishConfig, stock
from evreef.flight import Flight, FlightConfig, plan_flight, replay_flight, uniform_current
from evreef.pool import SWEEPS, swept_flight
from evreef.settings import (
    DEFAULT_DURATION_S,
    Settings,
    checked_settings,
    located,
    require_renderable,
)
from evreef_data.camera import Camera
from evreef_data.config import to_config
from evreef_data.events import US_PER_S
from evreef_scene.load import load_scene
from evreef_scene.model import EventCamera, Scene
from evreef_sim.cast import Hull, Stretch
from evreef_sim.conditions import (
    DEFAULT_LAMPS,
    JERLOV,
    CausticsConfig,
    Conditions,
    SnowConfig,
    jerlov_water,
)
from evreef_sim.devices import open_device
from evreef_sim.sensor.config import SENSORS, PixelConfig
from evreef_sim.simulator import Recorded, Simulator
from evreef_sim.studio import Studio

FLOWN_AT_ONCE_US = 1_000_000


def scene_of(settings: Settings) -> Scene:
    if settings.scene in BUILTIN_SCENES:
        scene = builtin_scene(settings.scene, settings.seed, settings.reef)
    else:
        scene = load_scene(
            settings.scene,
            data_dir=settings.data_dir,
            packages=settings.packages,
            params=settings.params,
        )
    given = {key: getattr(settings.sun, key) for key in ("azimuth_deg", "elevation_deg")}
    angles = {key: angle for key, angle in given.items() if angle is not None}
    return replace(scene, sun=replace(scene.sun, **angles))


def conditions_of(settings: Settings, scene: Scene, flight: Flight) -> Conditions:
    ocean, water = scene.ocean, settings.water
    if water is None:
        water = jerlov_water(ocean.jerlov) if ocean else None
    elif isinstance(water, str):
        water = JERLOV.get(water)
    snow = bool(ocean and ocean.particles and water) if settings.snow is None else settings.snow

    vehicle = scene.vehicle.lights if scene.vehicle else ()
    scene_lights = tuple(light for light in scene.lights if light not in vehicle)
    camera_from_body = np.linalg.inv(flight.body_from_camera)
    camera_lights = tuple(
        replace(light, body_from_light=camera_from_body @ light.body_from_light)
        for light in flight.vehicle_lights
    )
    if isinstance(settings.lamps, tuple):
        camera_lights = tuple(lamp.light() for lamp in settings.lamps)
    elif settings.lamps and not camera_lights:
        camera_lights = tuple(lamp.light() for lamp in DEFAULT_LAMPS)
    elif settings.lamps is False:
        scene_lights = camera_lights = ()
    daylight = float(not settings.lamps) if settings.sun.strength is None else settings.sun.strength
    return Conditions(
        water=water,
        sun=daylight,
        sky=daylight,
        caustics=CausticsConfig() if settings.caustics is True else settings.caustics or None,
        snow=SnowConfig() if snow is True else snow or None,
        scene_lights=scene_lights,
        camera_lights=camera_lights,
        current_m_s=flight.current_m_s or uniform_current(scene.ocean),
        seed=settings.seed,
    )


def sensor_of(settings: Settings, scene: Scene) -> tuple[Camera, PixelConfig, EventCamera]:
    given = scene.event_camera or EventCamera(name="", body_from_camera=np.eye(4))
    width, height = settings.sensor_size or (given.width, given.height)
    require_renderable(width, height, scene.source)
    fields = [name for name in PixelConfig.__struct_fields__ if hasattr(given, name)]
    values = (
        {name: getattr(given, name) for name in fields} | SENSORS[settings.sensor] | settings.pixel
    )
    camera = Camera.from_fov(width, height, settings.fov_deg or given.fov_deg)
    camera = replace(camera, distortion=settings.distortion)
    return camera, to_config(values, PixelConfig, scene.source), given


def flight_of(settings: Settings, scene: Scene, camera: Camera) -> Flight:
    if settings.trajectory is not None:
        return replay_flight(settings.trajectory, settings.duration_s, settings.frame_hz)
    duration_s = settings.duration_s or DEFAULT_DURATION_S
    if (
        settings.scene in SWEEPS
        and settings.camera != "front"
        and settings.flight == FlightConfig()
    ):
        return swept_flight(settings.scene, camera, duration_s, settings.seed)
    return plan_flight(
        scene,
        settings.flight,
        camera=camera,
        mount=settings.camera,
        duration_s=duration_s,
        seed=settings.seed,
    )


def filled_in(
    settings: Settings,
    camera: Camera,
    pixels: PixelConfig,
    given: EventCamera,
    conditions: Conditions,
    fish: bool | FishConfig,
) -> Settings:
    """With what the scene and the defaults decided, and absolute paths."""
    settings = msgspec.structs.replace(
        settings,
        sensor_size=(camera.width, camera.height),
        fov_deg=settings.fov_deg or given.fov_deg,
        pixel=msgspec.to_builtins(pixels),
        fish=fish,
        water=conditions.water or "none",
        caustics=conditions.caustics or False,
        snow=conditions.snow or False,
    )
    return located(settings, Path.cwd())


def frame_times_us(duration_s: float, frame_hz: float) -> Iterator[int]:
    """From 0 to the duration, inclusive; the last interval may be short."""
    end_us = round(duration_s * US_PER_S)
    regular = (round(count * US_PER_S / frame_hz) for count in itertools.count())
    yield from itertools.takewhile(lambda t_us: t_us < end_us, regular)
    yield end_us


class Take:
    """One recording. `scene` and `flight` stand in for those that the settings describe."""

    def __init__(
        self,
        settings: Settings,
        *,
        threads: int = 1,
        scene: Scene | None = None,
        flight: Flight | None = None,
    ) -> None:
        settings = checked_settings(settings, "settings")
        device = open_device(settings.device)
        self.scene = scene or scene_of(settings)
        self.camera, pixels, given = sensor_of(settings, self.scene)
        self.flight = flight or flight_of(settings, self.scene, self.camera)
        duration_s = self.flight.duration_s
        if self.scene.not_simulated:
            logging.warning("%s", self.scene.not_simulated)
        fish = FishConfig() if settings.fish is True else settings.fish
        self._shoal = (
            stock(self.scene, fish, self.flight, self.camera, settings.seed) if fish else None
        )
        parts, conditions = (
            self.flight.vehicle_parts,
            conditions_of(settings, self.scene, self.flight),
        )
        self.studio = Studio(
            self.scene,
            self.camera,
            conditions,
            focus=self.flight.bounds,
            fish=self._shoal.actors if self._shoal else (),
            hull=Hull(parts=parts, body_from_camera=self.flight.body_from_camera)
            if parts
            else None,
            near_m=given.near_m,
            device=device,
        )
        self.simulator = Simulator(
            self.studio,
            pixels,
            quality=settings.quality,
            event_hz=settings.event_hz,
            colour="colour" in settings.outputs,
            seed=settings.seed,
            threads=threads,
        )
        self.duration_s = duration_s
        settings = msgspec.structs.replace(settings, duration_s=duration_s)
        self.settings = filled_in(settings, self.camera, pixels, given, conditions, fish)

    def record(self) -> Generator[Recorded, None, None]:
        return self.simulator.record(self.stretches())

    def stretches(self) -> Iterator[Stretch]:
        """Flies the take, which can be done once."""
        last_us, flown_us = round(self.duration_s * US_PER_S), 0
        times = frame_times_us(self.duration_s, self.settings.frame_hz)
        frames_at_once = max(int(FLOWN_AT_ONCE_US * self.settings.frame_hz / US_PER_S), 1)
        next(times)
        while ends_us := list(itertools.islice(times, frames_at_once)):
            path = self.flight.advance(ends_us[-1] / US_PER_S)
            fish = self._shoal.advance(path) if self._shoal else None
            for start_us, end_us in itertools.pairwise([flown_us, *ends_us]):
                yield Stretch(start_us, end_us, path, fish, is_last=end_us == last_us)
            flown_us = ends_us[-1]
