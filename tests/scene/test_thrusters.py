import math
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evreef_scene.thrusters import allocation_matrix, read_thruster
from evreef_scene.transforms import pose

ZERO_ORDER = '<rotor_dynamics type="zero_order"/>'
QUADRATIC = '<thrust_model type="quadratic"><thrust_coeff value="0.001"/></thrust_model>'
DEADBAND = """<thrust_model type="deadband"><thrust_coeff forward="0.002" reverse="0.001"/>
    <deadband lower="-100" upper="400"/></thrust_model>"""
FLUID = """<thrust_model type="fluid_dynamics"><thrust_coeff forward="0.4" reverse="0.3"/>
    </thrust_model>"""
TABLE = """<thrust_model type="linear_interpolation"><input value="-100 0 100"/>
    <output value="-10 0 30"/></thrust_model>"""
YOERGER = '<rotor_dynamics type="yoerger"><alpha value="1"/><beta value="50"/></rotor_dynamics>'
BESSA = """<rotor_dynamics type="bessa"><jmsp value="1"/><kv1 value="1"/><kv2 value="0.1"/>
    <kt value="4"/><rm value="2"/></rotor_dynamics>"""


def thruster(inner, specs='max_setpoint="200"', right="true", at=None):
    xml = f"""<actuator type="thruster"><specs {specs}/>
        <propeller diameter="0.1" right="{right}"/>{inner}</actuator>"""
    return read_thruster(ElementTree.fromstring(xml), pose() if at is None else at, 1000.0)


@pytest.mark.parametrize(
    ("inner", "setpoints", "thrusts_n"),
    [
        (ZERO_ORDER + QUADRATIC, [100, -50, 900], [10, -2.5, 40]),
        (ZERO_ORDER + DEADBAND, [15, 100, -100], [0, 19.2, -9.9]),
        (ZERO_ORDER + TABLE, [50, -150], [15, -10]),
        (ZERO_ORDER + FLUID, [20 * math.pi, -20 * math.pi], [4, -3]),
        (YOERGER + QUADRATIC, [100], [5]),
        (BESSA + QUADRATIC, [150], [2.5]),  # 50 + 0.1 * 50^2 = 2 * 150.
    ],
)
def test_steady_thrust(inner, setpoints, thrusts_n):
    np.testing.assert_allclose(thruster(inner).thrust_n(setpoints), thrusts_n, rtol=1e-3)


def test_handedness_and_inversion_each_reverse_the_thrust():
    specs = 'max_setpoint="200" normalized_setpoint="true" inverted_setpoint="{}"'
    found = [
        float(thruster(ZERO_ORDER + QUADRATIC, specs.format(inverted), right).thrust_n(1))
        for inverted in ("false", "true")
        for right in ("true", "false")
    ]
    assert found == pytest.approx([40, -40, -40, 40])


def test_the_form_of_stonefish_1_3():
    old = thruster("", 'thrust_coeff="0.4" thrust_coeff_backward="0.3" max_rpm="600"')
    np.testing.assert_allclose(old.thrust_n([1, -1]), [4, -3])


@given(st.floats(-30, 30), st.sampled_from([QUADRATIC, DEADBAND, FLUID]), st.booleans())
def test_inverse_curve(thrust_n, model, right):
    one = thruster(ZERO_ORDER + model, right=right)
    setpoint = np.interp(thrust_n, *one.inverse_curve())
    assert one.thrust_n(setpoint) == pytest.approx(thrust_n, abs=1e-9)


def test_a_starboard_thruster_pushing_ahead_turns_to_port():
    matrix = allocation_matrix([thruster(ZERO_ORDER + QUADRATIC, at=pose((0, 2, 0)))], (0, 0, 1))
    np.testing.assert_allclose(matrix[:, 0], [1, 0, 0, 0, -1, -2])
