import numpy as np
import pytest

from evreef_data import Camera, Events, Window
from evreef_flow import contrast
from evreef_flow.contrast import Cloud, ContrastLoss
from evreef_flow.warpers import GlobalWarper, PatchWarper


def assert_gradient(function, point, step, tolerance):
    """Along the gradient itself, and along random directions."""
    gradient, rng = function(point)[1], np.random.default_rng(0)
    for direction in (gradient, *rng.normal(size=(3, *point.shape))):
        unit = direction / np.linalg.norm(direction)
        slope = (function(point + step * unit)[0] - function(point - step * unit)[0]) / (2 * step)
        assert abs(slope - (gradient * unit).sum()) <= tolerance * np.linalg.norm(gradient)


def test_measures_by_hand():
    image = np.array([[0.0, 2, 0], [0, 0, 4]])
    assert contrast.variance(image)[0] == pytest.approx(20 / 6 - 1)
    assert contrast.gradient_magnitude(image)[0] == pytest.approx((4 + 4 + 16 + 4 + 16) / 6)


def test_regulariser_by_hand():
    flow = np.zeros((2, 2, 3))
    assert contrast.total_variation(flow + 7)[0] == pytest.approx(0)
    flow[:, :, 2] = [[3], [4]]
    assert contrast.total_variation(flow, 1e-9)[0] == pytest.approx(2 * 5 / 6)


@pytest.mark.parametrize("function", [*contrast.MEASURES.values(), contrast.total_variation])
def test_gradients_of_measures(function):
    shape = (2, 5, 7) if function is contrast.total_variation else (5, 7)
    assert_gradient(function, np.random.default_rng(1).normal(size=shape), 1e-5, 1e-6)


@pytest.mark.parametrize("measure", contrast.MEASURES.values())
@pytest.mark.parametrize("references", [contrast.MIDDLE, contrast.MULTI_FOCAL])
@pytest.mark.parametrize(("normalised", "margin_px"), [(True, 0), (False, 3)])
def test_gradients_by_the_flow(moving, flows, measure, references, normalised, margin_px):
    cloud = Cloud.of(moving(flows(3, -2, 24, 16)), signed=True)
    loss = ContrastLoss(cloud, measure, references, normalised=normalised, margin_px=margin_px)
    assert_gradient(loss, flows(1.7, 0.9, 24, 16), 0.03, 0.02)


def test_two_events_brought_together_double_the_energy(flows):
    cloud = Cloud.of(Window(Events([5, 15], [5, 5], [0, 50], [1, 1]), 0, 100, 30, 12))
    loss = ContrastLoss(cloud, contrast.gradient_magnitude, {0.0: 1.0})
    assert loss(flows(0, 0, 30, 12))[0] == pytest.approx(1)
    assert loss(flows(20, 0, 30, 12))[0] == pytest.approx(0.5)


def test_shrinking_keeps_the_weight_and_its_centre(moving, flows):
    cloud = Cloud.of(moving(flows(3, -2, 23, 17)))
    small = cloud.shrunk(4, 3)
    assert (small.width, small.height, small.weight.sum()) == (6, 5, len(cloud.x))
    centre = np.average((small.x + 0.5) * 4 - 0.5, weights=small.weight)
    assert centre == pytest.approx(cloud.x.mean(), abs=1e-3)


@pytest.mark.parametrize("model", ["translation", "rotation", "affine", "homography", "patches"])
def test_warpers_pull_gradients_back(model):
    points, rng = (np.arange(21.0), np.arange(13.0)), np.random.default_rng(2)
    if model == "patches":
        warper = PatchWarper(21, 13, 8, *points)
    else:
        warper = GlobalWarper(model, Camera.from_fov(21, 13, 70), *points)
    target = rng.normal(size=(2, 13, 21))

    def loss(parameters):
        return (warper.flow(parameters) * target).sum(), warper.pull(target)

    assert_gradient(loss, rng.normal(size=warper.shape), 0.1, 1e-4)


def test_rotation_is_that_of_a_turning_camera():
    from scipy.spatial.transform import Rotation

    camera, turn = Camera.from_fov(21, 13, 70), np.array([1e-4, -2e-4, 3e-4])
    xs, ys = np.arange(21.0), np.arange(13.0)
    x, y = np.meshgrid((xs - camera.cx) / camera.fx, (ys - camera.cy) / camera.fy)
    rays = np.stack([x, y, np.ones_like(x)], -1) @ Rotation.from_rotvec(turn).as_matrix()
    expected = camera.fx * (np.moveaxis(rays[..., :2] / rays[..., 2:], -1, 0) - [x, y])
    flow = GlobalWarper("rotation", camera, xs, ys).flow(turn * camera.fx)
    np.testing.assert_allclose(flow, expected, atol=1e-5)
