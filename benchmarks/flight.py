"""Scene loading against trimesh, and default flights measured from geometry.

python benchmarks/flight.py [--seeds 30] [--first-seed 2000] [--duration 45]
"""

import argparse
import time

import numpy as np
import trimesh

from evreef.builtin import builtin_scene
from evreef.flight import Flight, plan_flight
from evreef.share import share_dir
from evreef_data.camera import Camera
from evreef_scene.clearance import build_obstacles, distances, ranges
from evreef_scene.meshes import read_mesh
from evreef_scene.model import Scene

CAMERA = Camera.from_fov(346, 260, 70)
FRAME_S = 0.05


def time_meshes() -> None:
    files = sorted((share_dir() / "assets").rglob("*.obj"))
    for name, read in (
        ("evreef", read_mesh),
        ("trimesh", lambda f: trimesh.load_mesh(f, process=False)),
    ):
        start = time.process_time()
        count = sum(len(read(file).faces) for file in files)
        print(
            f"{name}: {count} triangles in {len(files)} files, {time.process_time() - start:.3f} s"
        )


def measure(scene: Scene, flight: Flight) -> dict[str, np.ndarray]:
    """Flow by reprojecting a grid of rays, which is not how the planner predicts it."""
    t_s = np.arange(0, flight.duration_s - FRAME_S, 0.25)
    path, obstacles = flight.advance(flight.duration_s), build_obstacles(scene.bodies)
    now, then = path.matrices(t_s), path.matrices(t_s + FRAME_S)
    pixels = np.stack(np.meshgrid(np.arange(9, 346, 19.3), np.arange(9, 260, 20)), -1).reshape(
        -1, 2
    )
    rays = np.c_[CAMERA.unproject(pixels), np.ones(len(pixels))] @ now[:, :3, :3].transpose(0, 2, 1)
    depth_m, triangles = ranges(obstacles, now[:, None, :3, 3], rays)
    seen = triangles >= 0
    points = now[:, None, :3, 3] + rays * np.where(seen, depth_m, 1)[..., None]
    moved = CAMERA.project((points - then[:, None, :3, 3]) @ then[:, :3, :3])
    flow_px = (np.linalg.norm(moved - pixels, axis=2) * seen).sum(axis=1) / seen.sum(axis=1)
    body = (now @ np.linalg.inv(flight.body_from_camera))[:, :3, 3]
    planned = flight.planned.matrices(t_s)[:, :3, 3]
    return {
        "flow px in 3 s": np.convolve(flow_px, np.ones(12) / 12, "valid"),
        "filled in 3 s": np.convolve(seen.mean(axis=1), np.ones(12) / 12, "valid"),
        "speed m/s": np.linalg.norm(path.velocities(t_s)[0], axis=1),
        "room m": distances(obstacles, body),
        "off plan m": np.linalg.norm(now[:, :3, 3] - planned, axis=1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--duration", type=float, default=45.0)
    args = parser.parse_args()
    time_meshes()
    plan_flight(builtin_scene("rocky", 0), camera=CAMERA, duration_s=1).advance(1)  # Compiles.
    for name in ("reef", "rocky"):
        for mount in ("down", "front"):
            runs = []
            for seed in range(args.first_seed, args.first_seed + args.seeds):
                scene = builtin_scene(name, seed)
                options = {
                    "camera": CAMERA,
                    "mount": mount,
                    "duration_s": args.duration,
                    "seed": seed,
                }
                start = time.process_time()
                flight = plan_flight(scene, **options)
                planned = time.process_time()
                for until_s in np.arange(FRAME_S, args.duration, FRAME_S):
                    flight.advance(until_s)
                cost_ms = 1e3 * (time.process_time() - planned) / args.duration
                costs = {"plan s": [planned - start], "ms per s": [cost_ms]}
                runs.append(measure(scene, plan_flight(scene, **options)) | costs)
            pooled = {key: np.concatenate([run[key] for run in runs]) for key in runs[0]}
            spans = (f"{key} {v.min():.2f} to {v.max():.2f}" for key, v in pooled.items())
            print(f"{name} {mount}: {'; '.join(spans)}")


if __name__ == "__main__":
    main()
