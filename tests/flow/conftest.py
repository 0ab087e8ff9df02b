import numpy as np
import pytest
from click.testing import CliRunner
from scipy.ndimage import gaussian_filter, map_coordinates

from evreef.cli import main
from evreef_data import Events, SequenceWriter, Window

WINDOW_US = 50_000


def film(velocity, windows=1, seed=0, steps=40):
    """Events and frames of a texture carried by a steady (2, H, W) velocity, in px per window.

    It shares no code with the simulator, so a sign that is wrong in both cannot cancel.
    """
    rng = np.random.default_rng(seed)
    texture = gaussian_filter(rng.normal(size=(256, 256)), 1.5, mode="wrap")
    texture += 2 * gaussian_filter(rng.normal(size=(256, 256)), 5, mode="wrap")
    texture *= 0.4 / texture.std()
    pixels = np.indices(velocity.shape[1:])

    def seen(time):
        return map_coordinates(texture, pixels - time * velocity[::-1], order=1, mode="grid-wrap")

    level, parts = seen(-1) + rng.uniform(-0.1, 0.1, velocity.shape[1:]), []
    for step in range(1 - steps, windows * steps + 1):  # A first window lets the pixels settle.
        change = seen(step / steps) - level
        y, x = np.nonzero(np.abs(change) >= 0.15)
        level[y, x] += 0.15 * np.sign(change[y, x])
        t = np.floor((step - rng.random(len(x))) * WINDOW_US / steps)
        parts.append(Events(x, y, t, change[y, x] > 0).sorted())
    frames = [np.clip(128 + 90 * seen(i), 0, 255).astype(np.uint8) for i in range(windows + 1)]
    return Events.concatenate(parts[steps:]), frames


def uniform(u, v, width=96, height=64):
    return np.stack([np.full((height, width), part, np.float32) for part in (u, v)])


@pytest.fixture(scope="session")
def flows():
    return uniform


@pytest.fixture(scope="session")
def moving():
    def window(velocity, seed=0):
        events, frames = film(velocity, seed=seed)
        return Window(events, 0, WINDOW_US, *velocity.shape[:0:-1], gray=np.array(frames))

    return window


@pytest.fixture(scope="session")
def record():
    def write(path, velocity, windows=3, seed=0, labels=True):
        events, frames = film(velocity, windows, seed, steps=20)
        with SequenceWriter(path, velocity.shape[:0:-1]) as writer:
            writer.add_events(events)
            for i, frame in enumerate(frames if labels else ()):
                writer.add_gray(i * WINDOW_US, frame)
                writer.add_flow(i * WINDOW_US, velocity, np.ones(frame.shape, bool))
        return path

    return write


@pytest.fixture(scope="session")
def evreef():
    def run(*arguments, refused=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        if refused is None:
            assert result.exit_code == 0, result.output
        else:
            assert result.exit_code != 0
            assert refused in result.stderr
            assert len(result.stderr.strip().splitlines()) == 1
        return result.stdout

    return run
