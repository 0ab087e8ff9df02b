import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evreef_data import Events, Window, encoders
from evreef_data.errors import InputError
from evreef_data.warp import BAND_ROWS, event_image, flow_warp_loss, in_bands, warp_events

EPOCH_US = 1_700_000_000_000_000


@st.composite
def streams(draw):
    rng, n = np.random.default_rng(draw(st.integers(0, 99))), draw(st.integers(0, 3000))
    t = draw(st.sampled_from([0, EPOCH_US])) + np.sort(rng.integers(50_000, size=n))
    return Events(rng.integers(3, size=n), rng.integers(2, size=n), t, rng.random(n) < 0.6)


@given(streams(), st.integers(1, 6))
def test_gaussian_follows_its_formula(events, bins):
    expected, before = np.zeros((2, bins, 2, 3)), events.t.copy()
    for i in range(bins):
        run = events[i * len(events) // bins : (i + 1) * len(events) // bins]
        for channel, part in enumerate((run[run.p], run[~run.p])):
            if len(part):
                t = part.t - part.t[0]
                g = np.exp(-((t - t.mean()) ** 2) / (2 * (t.var() or 1)))
                np.add.at(
                    expected[channel, i], (part.y, part.x), np.ceil(g * len(g) / g.sum() - 1e-12)
                )
    np.testing.assert_array_equal(encoders.gaussian(events, 3, 2, bins), expected)
    np.testing.assert_array_equal(events.t, before)


@given(streams(), st.integers(1, 6))
def test_counts_and_voxels_keep_every_event_of_each_polarity(events, bins):
    expected = np.zeros((2, 2, 3))
    np.add.at(expected, (1 - events.p, events.y, events.x), 1)
    for grid in (
        encoders.count(events, 3, 2, bins),
        encoders.count(events.to_records(), 3, 2, bins, equal_counts=True),
        encoders.voxel_grid(events, 3, 2, bins, split_polarity=True),
    ):
        np.testing.assert_allclose(grid.sum(axis=1), expected, atol=1e-2)
    signed = encoders.voxel_grid(events, 3, 2, bins).sum(axis=0)
    np.testing.assert_allclose(signed, expected[0] - expected[1], atol=1e-2)


@pytest.mark.parametrize("polarity", [[True, False, False], [1, 0, 0], [1, -1, -1]])
def test_times_land_where_they_should_at_epoch_stamps(polarity):
    events = Events([0, 1, 1], [0, 0, 0], EPOCH_US + np.array([25, 33, 34]), polarity)
    window = Window(events, EPOCH_US, EPOCH_US + 100, 2, 1)
    counts = encoders.encode("count", window, 3)[:, :, 0]
    assert counts.tolist() == [[[1, 0], [0, 0], [0, 0]], [[0, 1], [0, 1], [0, 0]]]
    voxels = encoders.encode("voxel", window, 3)[:, 0]
    np.testing.assert_allclose(voxels, [[0.5, -0.66], [0.5, -1.34], [0, 0]], atol=1e-6)
    surface = encoders.encode("surface", window)[:, 0]
    np.testing.assert_allclose(surface, [[np.exp(-0.75), 0], [0, np.exp(-0.66)]], rtol=1e-6)


@pytest.mark.parametrize("name", encoders.ENCODERS)
def test_encoders_refuse_events_outside_and_accept_none(name):
    assert not encoders.encode(name, Window(Events.empty(), 0, 9, 4, 3)).any()
    with pytest.raises(InputError, match="outside the 4x3 sensor"):
        encoders.encode(name, Window(Events([1], [3], [0], [1]), 0, 9, 4, 3))


def test_warp_reads_the_events_own_pixel_on_a_wide_sensor():
    flow, events = np.zeros((2, 3, 9)), Events([7], [2], [EPOCH_US + 250], [1])
    flow[:, 2, 7] = 4, -2
    window = EPOCH_US, EPOCH_US + 1000
    assert np.ravel(warp_events(events, flow, *window)).tolist() == [6, 2.5]
    assert np.ravel(warp_events(events, flow, *window, window[1])).tolist() == [10, 0.5]


@given(st.lists(st.integers(0, 65_535)))
def test_bands_keep_every_event(rows):
    y, order = np.array(rows, int), np.arange(len(rows))
    events = Events(order, y, order + EPOCH_US, y % 2)
    assert in_bands(events) == events[np.argsort(y // BAND_ROWS, kind="stable")]


def test_each_event_casts_one_vote():
    image = event_image(np.array([0.25, 2, -9, np.nan]), np.array([0.5, 1, 0, 0]), 3, 2)
    assert image.tolist() == [[0.375, 0.125, 0], [0.375, 0.125, 1]]


def test_the_true_flow_is_the_sharpest(scene):
    w = scene.window(0, 150_000)
    losses = [flow_warp_loss(w.events, k * w.flow, 0, 150_000, w.valid) for k in (1, 0, -1, 0.5, 2)]
    assert losses[1] == 1
    assert losses[0] > max(losses[1:])
    assert np.isnan(flow_warp_loss(Events.empty(), w.flow, 0, 150_000))


@given(st.floats(3, 6, width=32), st.floats(3, 6, width=32))
def test_spline_votes_keep_their_mass_centre_and_width(x, y):
    image = event_image(np.array([x]), np.array([y]), 10, 10, bilinear=False)
    for profile, centre in ((image.sum(axis=0), x), (image.sum(axis=1), y)):
        moments = [profile @ (np.arange(10) - centre) ** power for power in range(3)]
        np.testing.assert_allclose(moments, [1, 0, 0.25], atol=1e-5)


def test_a_true_flow_under_a_pixel_scores_above_1():
    rng = np.random.default_rng(0)
    t = rng.integers(1000, size=(400, 200))
    order = np.argsort(t, axis=None)
    x = np.rint(rng.uniform(8, 110, (400, 1)) + 0.8 * t / 1000).ravel()[order]
    y = np.repeat(rng.integers(8, 110, size=400), 200)[order]
    events = Events(x.astype(int), y, t.ravel()[order], np.ones(t.size, bool))
    flow = np.stack([np.full((120, 120), 0.8), np.zeros((120, 120))])

    assert flow_warp_loss(events, flow, 0, 1000) > 1 > flow_warp_loss(events, -flow, 0, 1000)
    assert flow_warp_loss(events, flow, 0, 1000, bilinear=True) < 1
