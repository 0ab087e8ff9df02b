import shutil

import numpy as np
import pytest

from evreef_data import encoders
from evreef_data import transforms as tf

torch = pytest.importorskip("torch")
from evreef_data.torch_dataset import WindowDataset, collate  # noqa: E402

AUGMENT = tf.Compose([tf.RandomCrop(64, 48), tf.FlipHorizontal(p=0.5), tf.InjectNoise(1)])


def test_samples_are_the_windows_of_every_sequence(scene, scene_path, tmp_path):
    for name in ("a", "deep/b"):
        shutil.copytree(scene_path, tmp_path / name)
    dataset = WindowDataset(tmp_path, duration_us=300_000, encoder="count", bins=2)
    sample, window = dataset[-1], scene.window(600_000, 900_000)
    assert (len(dataset), sample["sequence"], sample["start_us"]) == (6, 1, 600_000)
    np.testing.assert_array_equal(sample["events"], encoders.encode("count", window, 2))
    np.testing.assert_array_equal(sample["flow"], window.flow)


def test_the_sequence_that_costs_the_rest_their_flow_is_named(scene_path, tmp_path, caplog):
    shutil.copytree(scene_path, tmp_path / "bare", ignore=shutil.ignore_patterns("flow.hdf5"))
    assert "flow" not in WindowDataset([scene_path, tmp_path / "bare"])[0]
    assert "bare: has no flow" in caplog.text


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_change_nothing_and_epochs_reach_them(scene_path, start_method):
    dataset = WindowDataset([scene_path] * 2, run_length=4, transform=AUGMENT, seed=1)
    workers = {
        "num_workers": 2,
        "multiprocessing_context": start_method,
        "persistent_workers": True,
    }
    loaders = [torch.utils.data.DataLoader(dataset, 2, **options) for options in ({}, workers)]
    epochs = []
    for epoch in range(2):
        dataset.set_epoch(epoch)
        alone, shared = (torch.cat([batch["events"] for batch in loader]) for loader in loaders)
        assert alone.shape == (10, 4, 5, 48, 64)
        assert torch.equal(alone, shared)
        epochs.append(alone)
    assert not torch.equal(*epochs)


@pytest.mark.parametrize("extra", [tf.Rotate((-9, 9)), tf.TimeReversal(), tf.TimeWarp((0.5, 2))])
def test_a_run_stays_continuous_under_augmentation(scene_path, extra):
    run = WindowDataset(scene_path, run_length=3, transform=tf.Compose([AUGMENT, extra]))[2]
    assert torch.equal(run["start_us"][1:], run["end_us"][:-1])
    assert torch.equal(run["gray"][1:, 0], run["gray"][:-1, 1])


def test_raw_events_collate_as_a_list(scene, scene_path):
    dataset = WindowDataset(scene_path, encoder=None)
    batch = collate([dataset[0], dataset[1]])
    assert batch["events"][1][:, 2].tolist() == scene.events(50_000, 100_000).t.tolist()
    assert batch["flow"].shape == (2, 2, 64, 96)
