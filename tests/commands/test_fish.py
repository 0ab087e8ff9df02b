import hashlib
import itertools
import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner

from evreef.builtin import builtin_scene
from evreef.cli import main
from evreef.fish import FishConfig, stock, stock_around
from evreef.flight import plan_flight, replay_flight
from evreef.share import share_dir
from evreef_boids.config import SchoolConfig
from evreef_data.camera import Camera
from evreef_data.poses import Trajectory, write_tum
from evreef_scene.clearance import build_obstacles, distances, ranges
from evreef_scene.load import load_scene
from evreef_scene.transforms import pose

CAMERA = Camera.from_fov(346, 260, 70)
DOWN, FRONT = pose((0, 0, 3.8)), pose((0, 0, 4.3), (np.radians(70), 0, np.pi / 2))


@pytest.fixture(scope="module")
def reef():
    return builtin_scene("reef", 0)


@pytest.fixture(scope="module")
def rock(reef):
    return build_obstacles(reef.bodies)


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def replay(start, velocity, duration_s):
    end = pose(np.multiply(velocity, duration_s)) @ start
    write_tum("path.tum", Trajectory.from_matrices([0, duration_s], [start, end]))
    return replay_flight("path.tum")


def share_in_view(fish, cameras, rock):
    offsets = fish - cameras[:, None, :3, 3]
    pixels = CAMERA.project(offsets @ cameras[:, :3, :3])
    seen = (np.abs(pixels - (CAMERA.cx, CAMERA.cy)) < (173, 130)).all(axis=2)
    seen &= ranges(rock, cameras[:, None, :3, 3], offsets, 1.0)[1] < 0
    return (seen.sum(axis=1) >= 3).mean()


@pytest.mark.parametrize("duration_s", [2, 90])
@pytest.mark.parametrize("mount", ["down", "front"])
def test_schools_stay_in_the_water_in_order_and_in_view(reef, rock, mount, duration_s):
    flight = plan_flight(reef, camera=CAMERA, mount=mount, duration_s=duration_s)
    path, t_s = flight.advance(duration_s), np.arange(0, duration_s, 0.2)
    poses = stock(reef, FishConfig(), flight, CAMERA, 0).advance(path)(t_s)
    fish, cameras = poses[..., :3, 3], path.matrices(t_s)
    assert distances(rock, fish, 0.1).min() > 0.085  # Half of the longest fish.
    assert (ranges(rock, fish[:-1], np.diff(fish, axis=0), 1.0, see_backs=True)[1] < 0).all()
    assert np.linalg.norm(fish - cameras[:, None, :3, 3], axis=2).min() > 0.35
    headings = poses[..., :3, 0].reshape(-1, 2, 50, 3)
    assert np.linalg.norm(headings.mean(axis=2), axis=2).mean(axis=0).min() > 0.9
    assert np.median(fish.reshape(headings.shape).std(axis=2)) < 0.3
    assert share_in_view(fish, cameras, rock) > 0.6


@pytest.mark.parametrize("velocity", [(0, 0, 0), (0.3, 0.1, 0)])
@pytest.mark.parametrize("start", [DOWN, FRONT])
def test_schools_meet_a_replay(reef, rock, start, velocity):
    flight, t_s = replay(start, velocity, 25), np.arange(0, 25, 0.2)
    path = flight.advance(25)
    fish = stock(reef, FishConfig(), flight, CAMERA, 0).advance(path)(t_s)[..., :3, 3]
    assert share_in_view(fish, path.matrices(t_s), rock) > 0.7


def test_schools_keep_up_with_a_fast_replay(reef, rock):
    flight, t_s = replay(pose((-9, 0, 3.5)), (2, 0, 0), 9), np.arange(0, 9, 0.2)
    path = flight.advance(9)
    fish = stock(reef, FishConfig(), flight, CAMERA, 0).advance(path)(t_s)[..., :3, 3]
    assert share_in_view(fish, path.matrices(t_s), rock) > 0.7


def test_a_camera_with_no_room_before_it_gets_a_notice(reef, caplog):
    stock(reef, FishConfig(), replay(DOWN, (0.1, 0, 0), 20), CAMERA, 0)
    assert not caplog.text
    stock(reef, FishConfig(), replay(pose((0, 0, 5.2)), (0.1, 0, 0), 20), CAMERA, 0)
    assert "little room" in caplog.text


def test_without_a_plan_they_roam_around_the_start(reef):
    shoal = stock_around(reef, FishConfig(), DOWN, 0)
    swim = shoal.advance(Trajectory.from_matrices([0, 60], [DOWN, DOWN]))
    middles = swim(np.arange(60))[:, :50, :3, 3].mean(axis=1)
    assert np.linalg.norm(middles - DOWN[:3, 3], axis=1).max() < 3.5
    assert np.ptp(middles, axis=0).max() > 3


def test_pieces_of_any_length_give_the_same_fish(reef):
    def swum(ends_s):
        flight = plan_flight(reef, camera=CAMERA, duration_s=6)
        shoal = stock(reef, FishConfig(), flight, CAMERA, 0)
        swims = [shoal.advance(flight.advance(end_s)) for end_s in ends_s]
        t_s, pieces = np.arange(601) / 100, itertools.pairwise([-1, *ends_s])
        return np.concatenate(
            [swim(t_s[(t_s > a) & (t_s <= b)]) for swim, (a, b) in zip(swims, pieces, strict=True)]
        )

    whole = swum([6.0])
    np.testing.assert_array_equal(swum(np.arange(1, 121) / 20), whole)
    np.testing.assert_array_equal(swum([0.0, 0.013, 0.021, 0.9371, 1.0, 4.444, 6.0]), whole)


def test_the_shipped_file_shows_the_defaults():
    first, second = FishConfig().checked_schools()
    assert first == msgspec.structs.replace(SchoolConfig(), name=first.name)
    assert (first.size, second.size) == (50, 50)


def scenegen(*args, output="out.scn"):
    return CliRunner().invoke(main, ["scenegen", "-o", output, "--clusters", "1", *args])


def digest(path):
    return hashlib.sha256(path.read_bytes()).digest()


def test_a_seed_gives_the_same_fish_in_another_process(tmp_path):
    args = ["--fish", "--duration", "8", "--seed", "0"]
    assert scenegen(*args).exit_code == scenegen(*args, output="again.scn").exit_code == 0
    code = "from evreef.cli import main; main()"
    command = [sys.executable, "-c", code, "scenegen", "-o", "apart.scn", "--clusters", "1", *args]
    subprocess.run(command, check=True)
    assert len({digest(tmp_path / f"{name}.scn") for name in ("out", "again", "apart")}) == 1


def test_a_school_with_its_own_seed_ignores_the_runs(reef):
    def first(seed, own):
        return stock_around(reef, FishConfig(schools=({"seed": own},)), DOWN, seed).schools.states

    np.testing.assert_array_equal(first(1, 0), first(2, 0))
    assert not np.allclose(first(1, None), first(2, None))


def test_keypoints_replay_the_schools(tmp_path):
    flight = replay(DOWN, (0.2, 0, 0), 5)
    result = scenegen("--fish", "--trajectory", "path.tum", "--json")
    assert json.loads(result.stdout)["fish"] == 100
    scene, t_s = load_scene(tmp_path / "out.scn"), np.arange(0, 5, 0.07)
    written = np.stack([body.motion.matrices(t_s) for body in scene.bodies if body.motion], axis=1)
    swum = stock(scene, FishConfig(), flight, CAMERA, 0).advance(flight.advance(5))(t_s)
    assert np.percentile(np.abs(written - swum)[..., 3], 99) < 0.002
    assert np.percentile(np.abs(written - swum)[..., :3], 99) < 0.05


def test_the_map_is_saved_but_never_over_another(tmp_path):
    assert scenegen("--fish", "topic", "--map", "map.bt").exit_code == 0
    assert (tmp_path / "map.bt").read_bytes().startswith(b"# Octomap OcTree binary file")
    assert "--force" in scenegen("--fish", "topic", "--map", "map.bt", output="b.scn").stderr
    assert not (tmp_path / "b.scn").exists()


def test_driven_fish_have_a_topic_each_and_users_own_model(tmp_path):
    (tmp_path / "own").mkdir()
    for name in ("tang.obj", "butterfly.jpg"):
        shutil.copy(share_dir() / "assets" / "fish" / name, tmp_path / "own")
    (tmp_path / "own" / "f.yaml").write_text(
        "fish: {schools: [{name: a<b>, size: 3, model: tang.obj, texture: butterfly.jpg}]}"
    )
    assert scenegen("--fish", "topic", "--config", "own/f.yaml").exit_code == 0
    fish = ElementTree.parse(tmp_path / "out.scn").findall("animated")
    assert [one.find("trajectory").get("type") for one in fish] == ["manual"] * 3
    topics = [one.find("ros_subscriber").get("topic") for one in fish]
    assert topics == ["/fish/fish_0", "/fish/fish_1", "/fish/fish_2"]
    part = load_scene(tmp_path / "out.scn").bodies[-3].parts[0]
    assert digest(part.look.texture) == digest(tmp_path / "own" / "butterfly.jpg")
    assert np.ptp(part.mesh.vertices[:, 0]) * part.body_from_mesh[0, 0] == pytest.approx(0.13)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("spawn: [0, 0, 9]", "inside rock"),
        ("goal: [0, 0, -2]", "above the surface"),
        ("goal: [0, 90000, 2]", "limit of 2000 m"),
        ("wieghts: {}", "unknown field `wieghts`"),
        ("radii: {vehicle_m: -1}", "radii.vehicle_m"),
        ("limits: {max_speed_m_s: 0.05}", "above max_speed_m_s"),
        ("species: shark", "choose from butterfly"),
        ("model: none.obj", "no such mesh"),
        ("texture: none.png", "no such texture"),
        ("texture: f.yaml", "not a readable image"),
        ("scale: 100", "100 m long"),
    ],
)
def test_bad_schools_get_one_line_with_their_name(tmp_path, line, cause):
    (tmp_path / "f.yaml").write_text(f"fish: {{schools: [{{size: 2}}, {{name: blue, {line}}}]}}")
    result = scenegen("--fish", "--config", "f.yaml")
    assert result.exit_code != 0
    (message,) = result.stderr.splitlines()
    assert "school 'blue'" in message
    assert cause in message
    assert not (tmp_path / "out.scn").exists()
