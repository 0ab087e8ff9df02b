import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evreef_data import Camera
from evreef_data.calibration import read_calibration, write_calibration
from evreef_data.errors import InputError

CAMERA = Camera(346, 260, 250.5, 251, 170, 128.25, (-0.2, 0.06, 1e-05, -0.0005, 0))
KALIBR = """cam0:
  camera_model: pinhole
  distortion_coeffs: [-0.2, 0.06, 1e-05, -0.0005]
  distortion_model: radtan
  intrinsics: [250.5, 251, 170, 128.25]
  resolution: [346, 260]
  rostopic: /dvs/image_raw
"""
ECHO = """height: 260
width: 346
distortion_model: rational_polynomial
d: [-0.2, 0.06, 1.0e-05, -0.0005, 0, 0, 0, 0]
k: [250.5, 0, 170, 0, 251, 128.25, 0, 0, 1]
---
"""
OPENCV_4 = """%YAML:1.0
---
image_width: 346
image_height: 260
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 2.505e+02, 0., 170., 0.,
       251., 128.25, 0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   data: [ -2.0e-01, 6.0e-02, 1.0e-05, -5.0e-04, 0. ]
"""


@given(st.floats(1, 1e4), st.floats(-1e3, 1e3), st.tuples(*[st.floats(-2, 2)] * 5))
def test_ros_camera_info_keeps_every_digit(tmp_path_factory, focal, centre, lens):
    path = tmp_path_factory.getbasetemp() / "round_trip.yaml"
    camera = Camera(640, 480, focal, focal + 1, centre, -centre, lens)
    write_calibration(path, camera)
    assert read_calibration(path) == camera


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_what_opencv_writes_is_read(tmp_path, suffix):
    storage = cv2.FileStorage(tmp_path / f"c.{suffix}", cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 346)
    storage.write("image_height", 260)
    storage.write("cameraMatrix", CAMERA.matrix)
    storage.write("dist_coeffs", np.array([CAMERA.distortion]))
    storage.release()
    assert read_calibration(tmp_path / f"c.{suffix}") == CAMERA


@pytest.mark.parametrize("text", [KALIBR, ECHO, OPENCV_4])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_other_layouts_give_the_same_camera(tmp_path, text, encoding, newline):
    (tmp_path / "c.yaml").write_text(text, encoding, newline=newline)
    assert read_calibration(tmp_path / "c.yaml") == CAMERA


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (KALIBR.replace("radtan", "equidistant"), "'equidistant'"),
        (KALIBR.replace("pinhole", "omni"), "'omni'"),
        (KALIBR + KALIBR.replace("cam0", "cam1"), "holds 2 cameras"),
        (KALIBR.replace("250.5", ".nan"), "finite"),
        (KALIBR.replace("250.5, ", ""), "holds 3 numbers, not 4"),
        (KALIBR.replace("346", "wide"), "only numbers"),
        (ECHO.replace("0, 0, 0, 0]", "0, 0.1, 0, 0]"), "8 terms"),
        (ECHO.replace("250.5, 0", "250.5, 3"), "must be"),
        (OPENCV_4 + "fisheye_model: 1\n", "fisheye"),
        ("", "has no `camera_matrix`"),
    ],
)
def test_what_cannot_be_used_is_refused(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"c\.yaml: .*{cause}"):
        read_calibration(tmp_path / "c.yaml")
