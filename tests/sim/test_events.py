"""Events from rendered scenes."""

import numpy as np
import pytest
from common import pairing, run
from hypothesis import given
from hypothesis import strategies as st
from plane import exact_events, flight_along, slide
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_bipartite_matching

from evreef_data.events import Events
from evreef_data.poses import Trajectory
from evreef_sim.fidelity import half_pixel_us, pair_events
from evreef_sim.simulator import Simulator

# A patch of the full sensor, at its focal length.
PATCH = {"sensor_size": (70, 50), "fov_deg": 16.126}
VELOCITY = (0.6, -0.35, 0.0)


@pytest.mark.parametrize("distortion", [(0.0,) * 5, (-1.0, 0, 0.01, 0, 0)])
@pytest.mark.parametrize(
    ("quality", "least"), [("reference", 0.97), ("default", 0.96), ("draft", 0.8)]
)
def test_events_over_a_plane_match_the_closed_form(floor, quality, least, distortion):
    flight = flight_along(slide(VELOCITY, 0.3))
    take = run(floor, flight, quality=quality, distortion=distortion, **PATCH)
    exact = exact_events(take.take.camera, VELOCITY, 0.3, 0.28)
    assert len(exact) > 20_000
    assert pair_events(take.events, exact, half_pixel_us(take.flow_px_per_s)).f1() > least


def test_a_fixed_17_hz_loses_events_as_the_published_data_does(floor):
    take = run(floor, flight_along(slide(VELOCITY, 0.3)), event_hz=17, **PATCH)
    exact = exact_events(take.take.camera, VELOCITY, 0.3, 0.28)
    assert 0.2 * len(exact) < len(take.events) < 0.8 * len(exact)
    assert take.events.is_sorted()
    assert 295_000 < take.events.t[-1] < 300_000  # The last tick is at 294 ms.


@pytest.mark.parametrize("quality", ["draft", "default", "reference"])
def test_a_still_reef_is_silent(quality):
    pose = [[0, 0, 4.0]] * 2, [[0.5, 0, 0, 0.866]] * 2
    take = run(flight=flight_along(Trajectory([0, 0.2], *pose)), quality=quality)
    assert take.stretches[0].start.gray.std() > 10
    assert not len(take.events)
    assert not any(s.flow.any() for s in take.stretches)
    assert np.mean(take.stretches[0].valid == (take.stretches[0].start.depth > 0)) > 0.999


def test_a_steady_pan_does_not_bunch_at_steps_or_keys():
    path = Trajectory([0, 1.5], [[0, 0, 3.5], [0.75, 0.3, 3.5]], [[0, 0, 0, 1]] * 2)
    t_us = run(flight=flight_along(path), scene="rocky", seed=4).events.between(250_000, 2**40).t
    counts = np.bincount(t_us % 50_000 // 500)
    assert counts.min() > 2000
    assert np.abs(counts / counts.mean() - 1).max() < 0.06


@pytest.mark.parametrize(
    ("effects", "least"), [({}, 0.97), ({"caustics": True, "snow": True}, 0.96)]
)
def test_default_quality_follows_the_reference_on_a_reef(effects, least):
    options = {"seed": 11, "duration_s": 0.15, **effects}
    assert pairing(run(**options), run(quality="reference", **options)).f1() > least


def test_data_depends_on_neither_threads_nor_pipelining():
    options = {"camera": "front", "duration_s": 0.4, "sensor_size": (120, 90), "sensor": "davis346"}
    options |= {"fish": True, "caustics": True, "snow": True}
    one, many = run(threads=1, **options), run(threads=5, **options)
    assert one.events == many.events
    for a, b in zip(one.stretches, many.stretches, strict=True):
        for name in ("gray", "depth", "instances"):
            np.testing.assert_array_equal(getattr(a.end, name), getattr(b.end, name))
        np.testing.assert_array_equal(a.flow, b.flow)
        np.testing.assert_array_equal(a.noise, b.noise)


def test_a_live_simulator_asks_for_no_stretch_early(floor):
    take, asked = run(floor, flight_along(slide(VELOCITY, 0.2)), **PATCH), []

    def stretches():
        for recorded in take.stretches:
            asked.append(recorded.stretch)
            yield recorded.stretch

    live = Simulator(take.take.studio, threads=2, live=True).record(stretches())
    for recorded, offline in zip(live, take.stretches, strict=True):
        assert recorded.stretch is asked[-1]
        assert recorded.events == offline.events


EVENTS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 40), st.booleans()), min_size=1)


@given(EVENTS, EVENTS)
def test_pairing_finds_a_largest_matching(first, second):
    a, b = (
        Events(*zip(*((x, 0, t, p) for x, t, p in rows), strict=True)).sorted()
        for rows in (first, second)
    )
    near = (a.x[:, None] == b.x) & (a.p[:, None] == b.p) & (np.abs(a.t[:, None] - b.t) <= 3)
    most = (maximum_bipartite_matching(csr_matrix(near)) >= 0).sum()
    assert pair_events(a, b, 3).f1() == pytest.approx(2 * most / (len(a) + len(b)))
