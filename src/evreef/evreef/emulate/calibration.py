"""A camera from ROS camera-info YAML."""

from pathlib import Path

from evreef_data.camera import Camera
from evreef_data.config import read_yaml
from evreef_data.errors import InputError


def read_calibration(path: Path) -> Camera:
    match read_yaml(path):
        case {"distortion_model": model} if model != "plumb_bob":
            raise InputError(f"{path}: the distortion model is {model!r:.40}, not plumb_bob")
        case {
            "image_width": int(width),
            "image_height": int(height),
            "camera_matrix": {"data": [fx, 0, cx, 0, fy, cy, 0, 0, 1]},
            "distortion_coefficients": {"data": [*distortion]},
        }:
            try:
                return Camera(width, height, fx, fy, cx, cy, tuple(distortion))
            except (TypeError, ValueError) as error:
                raise InputError(f"{path}: {error}") from None
    raise InputError(
        f"{path}: expected ROS camera info: image_width, image_height, "
        "camera_matrix without skew, and distortion_coefficients"
    )
