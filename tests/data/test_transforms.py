from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from evreef_data import Camera, Events, Sequence, Window, encoders
from evreef_data import transforms as tf
from evreef_data.errors import InputError

LENS = Camera(96, 64, 80, 80, 45, 33, (-0.3, 0.05, 0.004, -0.003, 0))
ALL = [
    tf.FlipHorizontal(),
    tf.FlipVertical(),
    tf.CenterCrop(80, 56),
    tf.RandomCrop(80, 56),
    tf.Rotate((-40, 40)),
    tf.Scale((0.8, 1.2)),
    tf.Resize(88, 70),
    tf.TimeWarp((0.5, 2)),
    tf.TimeReversal(),
    tf.FlipPolarity(),
    tf.InjectNoise(0.5),
    tf.DropEvents((0, 0.2)),
]


def assert_coherent(window):
    """The flow carries one frame onto the next, and the events tell the change between them."""
    assert window.gray_t_us.tolist() == [window.start_us, window.end_us]
    assert window.events.between(window.start_us, window.end_us) == window.events.sorted()
    assert window.valid.mean() > 0.25
    y, x = np.nonzero(window.valid)
    u, v = window.flow[:, y, x]
    first, second = window.gray.astype(float)
    carried = map_coordinates(second, (y + v, x + u), order=1, mode="nearest")
    error = np.abs(carried - first[y, x])
    assert np.median(error) < 0.1 * np.median(np.abs(second - first)[y, x])
    on, off = encoders.count(window.events, window.width, window.height)[:, 0]
    assert np.corrcoef((on - off)[y, x], (second - first)[y, x])[0, 1] > 0.45


@pytest.mark.parametrize("transform", [*ALL, tf.Undistort(LENS)], ids=lambda t: type(t).__name__)
def test_each_transform_keeps_the_window_coherent(scene, transform):
    window = scene.window_by_frame(3)
    assert_coherent(transform(window, np.random.default_rng(0)))
    untouched = scene.window_by_frame(3)
    assert window.events == untouched.events
    for name in ("gray", "flow", "valid", "covariance"):
        np.testing.assert_array_equal(getattr(window, name), getattr(untouched, name))


@given(st.lists(st.sampled_from(ALL), max_size=4, unique=True), st.integers(0, 99))
def test_any_chain_keeps_the_window_coherent_and_repeats(scene_path, chain, seed):
    with Sequence(scene_path) as sequence:
        window = sequence.window_by_frame(seed % 20)
    once, again = (tf.Compose(chain, seed=seed)(window) for _ in range(2))
    assert_coherent(once)
    assert once.events == again.events


def test_a_quarter_turn_moves_everything_by_hand():
    ones = np.ones((5, 5), np.float32)
    flow, spread = np.multiply.outer([1, 0], ones), np.multiply.outer([[4, 1], [1, 2]], ones)
    window = Window(
        Events([4], [2], [0], [1]), 0, 9, 5, 5, flow=flow, valid=ones > 0, covariance=spread
    )
    turned, flipped = tf.Rotate(90)(window), tf.FlipHorizontal()(window)
    assert turned.events == Events([2], [4], [0], [1])
    np.testing.assert_allclose(turned.flow[:, 2, 2], [0, 1], atol=1e-6)
    np.testing.assert_allclose(turned.covariance[..., 2, 2], [[2, -1], [-1, 4]], atol=1e-6)
    assert flipped.covariance[..., 2, 2].tolist() == [[4, -1], [-1, 2]]
    np.testing.assert_allclose(tf.Scale(2)(window).covariance[..., 2, 2], [[16, 4], [4, 8]])


def test_rotation_respects_both_limits():
    events, rotate = Events([90], [50], [0], [1]), tf.Rotate((80, 100), sensor_size=(101, 101))
    xs = {int(rotate(events).x[0]) for _ in range(50)}
    assert 43 <= min(xs) < 48 < 52 < max(xs) <= 57


def test_reversal_gives_the_true_backward_flow(scene, true_flow):
    back = tf.TimeReversal()(scene.window(0, 200_000))
    assert np.percentile(np.abs(back.flow - true_flow(200_000, 0)[0])[:, back.valid], 95) < 0.005


def test_a_crop_may_keep_one_dimension_but_not_grow(scene):
    assert tf.CenterCrop(96, 10)(scene.window_by_frame(0)).flow.shape == (2, 10, 96)
    with pytest.raises(InputError, match="does not fit"):
        tf.RandomCrop(97, 10)(scene.window_by_frame(0))


@pytest.mark.parametrize("transform", [*ALL[:4], tf.Scale(1.2), tf.Resize(88, 70), tf.Undistort()])
def test_intrinsics_follow_the_picture(transform):
    ray = LENS.rays()[20, 30]
    window = transform(Window(Events([30], [20], [0], [1]), 0, 9, 96, 64, camera=LENS))
    mirror = [
        -1 if isinstance(transform, flip) else 1 for flip in (tf.FlipHorizontal, tf.FlipVertical)
    ]
    pixel = window.camera.project([*(ray * mirror), 1])
    np.testing.assert_allclose(pixel, [window.events.x[0], window.events.y[0]], atol=0.5)


def test_rates_of_noise_drop_and_chance(scene):
    window = scene.window(0, 1_000_000, flow=False)
    silent = replace(window, events=Events.empty())
    assert len(tf.InjectNoise(2)(silent).events) == pytest.approx(2 * 96 * 64, rel=0.03)
    assert len(tf.DropEvents(0.25)(window).events) == pytest.approx(
        0.75 * len(window.events), rel=0.02
    )
    sometimes = tf.FlipPolarity(p=0.3)
    assert 40 < sum(sometimes(silent) is not silent for _ in range(200)) < 80


def test_tonic_takes_our_events_and_we_take_tonics(scene):
    tonic, size = pytest.importorskip("tonic.transforms"), (96, 64, 2)
    window = scene.window_by_frame(2)
    records = window.events.to_records()
    frame = tonic.ToFrame(size, n_event_bins=1)(records)
    np.testing.assert_array_equal(frame[0, ::-1], encoders.count(records, 96, 64)[:, 0])
    theirs = tonic.RandomFlipLR(size, p=1)
    assert tf.Tonic(theirs)(window).events == tf.FlipHorizontal()(window).events
    both = tonic.Compose([theirs, tf.FlipHorizontal(sensor_size=size)])(records)
    np.testing.assert_array_equal(both, records)


def test_records_keep_their_type_and_polarity_convention():
    dtype = [("t", "i8"), ("x", "i8"), ("y", "i8"), ("p", "i8")]
    flipped = tf.FlipPolarity()(np.array([(1, 2, 3, -1), (4, 5, 6, 1)], dtype))
    assert flipped.tolist() == [(1, 2, 3, 1), (4, 5, 6, -1)]
    with pytest.raises(InputError, match="sensor_size"):
        tf.FlipVertical()(flipped)
