"""A texture that slides and turns, whose events, frames and flow follow from a formula."""

import numpy as np
import pytest

from evreef_data import Camera, Events, Sequence, SequenceWriter

WIDTH, HEIGHT, FRAMES, PERIOD_US, THRESHOLD = 96, 64, 21, 50_000, 0.2
GRID = np.arange(WIDTH) - (WIDTH - 1) / 2 + 1j * (np.arange(HEIGHT)[:, None] - (HEIGHT - 1) / 2)


def pose(t_us):
    """The texture's point z is seen at turn * z + shift, with pixels as complex numbers."""
    t = t_us / 1e6
    return np.exp(0.4j * t), 50 * t + 4 * np.sin(9 * t) + 1j * (-35 * t + 4 * np.cos(7 * t))


def on_texture(t_us):
    turn, shift = pose(t_us)
    return (GRID - shift) / turn


def log_brightness(t_us):
    rng = np.random.default_rng(1)
    waves = rng.uniform(0.2, 0.9, 16) * np.exp(2j * np.pi * rng.random(16))
    phases = (on_texture(t_us)[..., None] * waves).real + rng.uniform(0, 7, 16)
    return 0.13 * np.sin(phases.astype(np.float32)).sum(axis=-1)


def flow_between(start_us, end_us):
    turn, shift = pose(end_us)
    ends = turn * on_texture(start_us) + shift
    valid = (abs(ends.real) <= WIDTH / 2) & (abs(ends.imag) <= HEIGHT / 2)
    return np.stack(((ends - GRID).real, (ends - GRID).imag)).astype(np.float32), valid


@pytest.fixture(scope="session")
def true_flow():
    return flow_between


@pytest.fixture(scope="session")
def write_scene():
    """Writes the scene, through any of the given faults."""
    rng, level, parts = np.random.default_rng(0), log_brightness(0), []
    for t_us in range(2000, PERIOD_US * (FRAMES - 1) + 1, 2000):
        change = log_brightness(t_us) - level
        y, x = np.nonzero(abs(change) >= THRESHOLD)
        level[y, x] += THRESHOLD * np.sign(change[y, x])
        parts.append(Events(x, y, t_us - rng.integers(1, 2001, len(x)), change[y, x] > 0).sorted())
    stream = Events.concatenate(parts)

    def write(path, events=None, flow=None, gray=lambda image, i: image, flow_lag_us=0):
        with SequenceWriter(path, Camera.from_fov(WIDTH, HEIGHT, 70)) as writer:
            writer.add_events(events(stream) if events else stream)
            for i, t_us in enumerate(range(0, FRAMES * PERIOD_US, PERIOD_US)):
                if gray:
                    image = gray(60 * np.exp(log_brightness(t_us)), i)
                    writer.add_gray(t_us, image.clip(0, 255).astype(np.uint8))
                vectors, valid = flow_between(t_us - flow_lag_us, t_us - flow_lag_us + PERIOD_US)
                covariance = np.multiply.outer([[4, 1], [1, 2]], np.ones(GRID.shape))
                writer.add_flow(t_us, flow(vectors, i) if flow else vectors, valid, covariance)
        return path

    return write


@pytest.fixture(scope="session")
def scene_path(write_scene, tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("data") / "scene")


@pytest.fixture
def scene(scene_path):
    with Sequence(scene_path) as sequence:
        yield sequence
