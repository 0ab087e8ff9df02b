import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from evreef.flight import bluerov2
from evreef_scene.thrusters import allocation_matrix
from evreef_teleop.mixer import ThrusterMixer

THRUSTERS = bluerov2().thrusters


def delivered(thrusters, wrench):
    setpoints = ThrusterMixer(thrusters).setpoints(wrench)
    thrusts = [one.thrust_n(value) for one, value in zip(thrusters, setpoints, strict=True)]
    return allocation_matrix(thrusters) @ thrusts


@given(st.tuples(*[st.floats(-300, 300)] * 3, *[st.floats(-20, 20)] * 3))
def test_saturation_keeps_the_direction(wrench):
    effort = ThrusterMixer(THRUSTERS).effort(np.array(wrench))
    np.testing.assert_allclose(delivered(THRUSTERS, wrench) * max(effort, 1), wrench, atol=1e-6)


def test_full_scale_is_four_thrusters_in_reverse():
    expected = 4 * 40.2 * np.array([0.5**0.5, 0.5**0.5, 1])
    np.testing.assert_allclose(ThrusterMixer(THRUSTERS).full_scale()[:3], expected, rtol=0.03)


def test_axes_out_of_reach_do_not_disturb_the_others():
    level = THRUSTERS[:4]
    assert ThrusterMixer(level).steerable.tolist() == [True, True, False, False, False, True]
    got = delivered(level, [10, -5, 50, 9, 9, 1])
    np.testing.assert_allclose(got[[0, 1, 2, 5]], [10, -5, 0, 1], atol=1e-6)
