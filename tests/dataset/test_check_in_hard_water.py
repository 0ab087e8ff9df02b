import shutil

import h5py
import numpy as np
import pytest

from evreef.settings import read_settings
from evreef.simulate import simulate
from evreef_data.check import check

EFFECTS = {
    "sunlit": {"fish": True, "caustics": True, "snow": True},
    "murky": {"lamps": True, "snow": True, "water": "1C", "camera": "front"},
}


@pytest.fixture(scope="module", params=EFFECTS)
def hard(request, tmp_path_factory):
    if "fish" in EFFECTS[request.param]:
        pytest.importorskip("ompl")
    path = tmp_path_factory.mktemp("hard") / "s"
    simulate(read_settings(duration_s=1.0, sensor="davis346", **EFFECTS[request.param]), path)
    return path


@pytest.mark.parametrize(
    ("scale", "lag_us", "expected"),
    [
        ((1, 1), 0, []),
        ((1, -1), 0, ["flipped-y"]),
        ((0.8, 0.8), 0, ["scale"]),
        ((1, 1), 50_000, ["event-lag"]),
    ],
)
def test_check_names_the_fault_and_nothing_else(hard, tmp_path, scale, lag_us, expected):
    path = shutil.copytree(hard, tmp_path / "s")
    with h5py.File(path / "flow.hdf5", "r+") as file:
        file["flows"][:] *= np.float32(scale)[:, None, None]
    with h5py.File(path / "events.hdf5", "r+") as file:
        file["time_offset"][0] += lag_us
    assert [p["kind"] for p in check(path)["problems"] if p["kind"] != "index"] == expected
