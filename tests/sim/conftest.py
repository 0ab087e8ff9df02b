import pytest
from plane import rippled_look, square

from evreef_scene.model import Scene


@pytest.fixture(scope="session")
def ripples(tmp_path_factory):
    return rippled_look(tmp_path_factory.mktemp("plane"))


@pytest.fixture(scope="session")
def floor(ripples):
    return Scene(bodies=(square(5000, ripples),))
