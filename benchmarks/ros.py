"""Speed of the bag exporter and, where ROS 2 is sourced, of the live graph.

python benchmarks/ros.py export
python benchmarks/ros.py live [LAUNCH_ARGUMENT=VALUE]...
"""

import logging
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from common import hardware, run
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from evreef_data import messages
from evreef_data.events import Events
from evreef_export.convert import convert

IMAGE = "sensor_msgs/msg/Image"


def write_bag(path, stretches, repeats, *, bridge, frames):
    """The stretches over and over, as our simulator or Stonefish's bridge would send them."""
    package, store = "stonefish_ros2" if bridge else "evreef_msgs", get_typestore(Stores.ROS2_JAZZY)
    kind, rng, count = f"{package}/msg/EventArray", np.random.default_rng(0), 0
    store.register(get_types_from_msg(messages.EVENT_DEFINITION, f"{package}/msg/Event"))
    store.register(get_types_from_msg(messages.EVENT_ARRAY_DEFINITION, kind))
    with Writer(path, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
        links = {"events": writer.add_connection("/s/events", kind, typestore=store)}
        for number, one in enumerate(stretches * repeats):
            t_us, (height, width) = 50_000 * number, one.valid.shape
            events = one.events[rng.permutation(len(one.events))] if bridge else one.events
            events = Events(events.x, events.y, events.t - one.start.t_us + t_us, events.p)
            writer.write(
                links["events"], t_us, messages.pack_events(t_us, "", width, height, events)
            )
            count += len(events)
            images = {"rgb8": one.start.colour, "32FC2": np.stack(one.flow * 20, -1)}
            if not bridge:
                exact = np.stack((*one.flow, one.valid), -1)
                images = {"rgb8": one.start.colour, "mono8": one.start.gray, "32FC3": exact}
            for encoding, pixels in images.items() if frames else ():
                if encoding not in links:
                    topic = f"/s/in_{encoding}/image"
                    links[encoding] = writer.add_connection(topic, IMAGE, typestore=store)
                writer.write(links[encoding], t_us, messages.pack_image(t_us, "", encoding, pixels))
    return count, store, kind


def export(folder):
    logging.disable(logging.WARNING)
    stretches = run(duration_s=1.0, outputs=["colour"]).stretches
    for name, bridge, frames, seconds in (
        ("ours, events alone", False, False, 10),
        ("bridge, events alone", True, False, 10),
        ("ours, with frames and flow", False, True, 5),
        ("bridge, with frames and flow", True, True, 5),
    ):
        peaks = []
        for repeats in (seconds // 5, seconds):
            bag = folder / f"{name} {repeats}".replace(" ", "_")
            count, store, kind = write_bag(bag, stretches, repeats, bridge=bridge, frames=frames)
            tracemalloc.start()
            convert(bag, folder / "out", force=True)
            peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB at {repeats} s")
            tracemalloc.stop()
        started = time.perf_counter()
        convert(bag, folder / "out", force=True)
        wall_s = time.perf_counter() - started
        print(
            f"{name}: {count / wall_s / 1e6:.1f} M events/s, {seconds / wall_s:.1f}x real time; "
            f"peak {', '.join(peaks)}"
        )
    events = stretches[-1].events
    data, started = messages.pack_events(0, "", 346, 260, events), time.perf_counter()
    rows = [(e.x, e.y, e.ts.sec, e.ts.nanosec) for e in store.deserialize_cdr(data, kind).events]
    rate = len(rows) / (time.perf_counter() - started)
    print(f"baseline, rosbags' object for each event, writing nothing: {rate / 1e6:.2f} M events/s")


def live(folder, arguments):
    """With the recorder on, and a probe that takes the three pictures as RViz would."""
    from ros_graph import Graph, stay_local

    from evreef_data.ros_node import LATEST

    stay_local(folder)
    picture = "/bluerov2/preview/events"
    others = "/bluerov2/sensors/rgb/image_color", "/bluerov2/sensors/flow/image_color"
    with Graph(**arguments) as graph:
        for topic in (picture, *others):
            graph.listen(topic, IMAGE, LATEST)
        graph.hold({1: 1.0})
        graph.ready()
        graph.record(folder / "bag")
        graph.fly(1.0)
        start = time.perf_counter(), graph.t_s
        delays_ms, shown = [], {}

        def watch():
            for data in graph.heard(picture, raw=True):
                shown[messages.stamp_ns(data) // 1000] = time.perf_counter()
            for topic in others:
                graph.heard(topic, raw=True)

        def first_turning(since):
            """The start of the frame in which the new stick first changed the rate of turn."""
            watch()
            rows = graph.odometry[since - 1 :]
            turning = np.diff([twist[5] for _, _, twist in rows]) * side
            jerks = np.flatnonzero(np.diff(turning) > 3e-4)
            frame_us = (rows[jerks[0] + 2][0] - 1) // 50_000 * 50_000 if len(jerks) else np.inf
            return min((at for t_us, at in shown.items() if t_us >= frame_us), default=None)

        rng = np.random.default_rng(0)
        for side in (1, -1) * 6:
            end_s = time.perf_counter() + 0.6 + rng.uniform(0, 0.05)
            graph.until(lambda end_s=end_s: watch() or time.perf_counter() > end_s, poll_s=0.005)
            since, moved_s = len(graph.odometry) - 1, time.perf_counter()
            graph.hold({1: 1.0, 2: -side})
            seen_s = graph.until(lambda since=since: first_turning(since), 5, 0.005)
            delays_ms.append(1000 * (seen_s - moved_s))
        speed = (graph.t_s - start[1]) / (time.perf_counter() - start[0])
        print(graph.stop_recording())
    print(
        f"{speed:.2f}x real time; stick to picture: median {np.median(delays_ms):.0f} ms, "
        f"worst {max(delays_ms):.0f} ms of {len(delays_ms)}"
    )


if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:2] == ["live"]:
            live(Path(scratch), dict(pair.split("=", 1) for pair in sys.argv[2:]))
        else:
            export(Path(scratch))
