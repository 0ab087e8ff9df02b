"""These tests need rclpy and a sourced colcon build; `.ci/ros` provides both."""

import os
from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session")
def ros(tmp_path_factory):
    """The module `ros_graph`, with discovery kept on loopback."""
    if not (find_spec("rclpy") and os.environ.get("COLCON_PREFIX_PATH")):
        pytest.skip("needs rclpy and a sourced colcon build: run .ci/ros")
    import ros_graph

    ros_graph.stay_local(tmp_path_factory.mktemp("ros home"))
    return ros_graph
