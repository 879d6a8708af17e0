import multiprocessing
from itertools import islice

import numpy as np
import pytest
import torch

from roaddet.augment.pipeline import Augmentation
from roaddet.augment.policy import Policy
from roaddet.core.errors import UserError
from roaddet.core.framing import Framing
from roaddet.core.labelled import Record
from roaddet.data.images.pixels import PixelStore
from roaddet.engine.loader import BatchPlan, TrainingImages
from tests.helpers import bright_box_in, write_image

BOX = (100, 120, 400, 200)


def eight_identical_images(folder, seed=0, micro_batches=1):
    path = write_image(folder / "a.png", (512, 384), BOX)
    records = [Record.from_names([BOX], ["D10"], name="a", path=path, width=512, height=384)] * 8
    augmentation = Augmentation(Framing((128, 128)), (0, 0, 0), Policy([]), 0.5, (0.5, 1.5))
    return TrainingImages(
        PixelStore(records, Framing((128, 128)), 1.5), augmentation, BatchPlan(8, 4, micro_batches, seed)
    )


def two_epochs(images, workers=0, first_step=0):
    batches = islice(images.batches(first_step, workers, pin_memory=False), 4 - first_step)
    return torch.cat([micro_batch.images for batch in batches for micro_batch in batch])


def test_every_image_comes_once_an_epoch_in_a_new_order():
    plan = BatchPlan(image_count=10, batch_size=4, micro_batches=1, seed=0)
    first, second = np.array([plan.image_of(number) for number in range(24)]).reshape(2, 12).tolist()
    assert sorted(first[:10]) == sorted(second[:10]) == list(range(10))
    assert first[10:] == first[:2]
    assert first != second


def test_draws_differ_between_samples_and_seeds_and_repeat_whoever_loads_them(tmp_path):
    drawn = two_epochs(eight_identical_images(tmp_path), workers=2)
    other_seed = two_epochs(eight_identical_images(tmp_path, seed=1))
    assert len(torch.cat([drawn, other_seed]).unique(dim=0)) == 32
    assert torch.equal(two_epochs(eight_identical_images(tmp_path, micro_batches=3)), drawn)
    assert torch.equal(two_epochs(eight_identical_images(tmp_path), first_step=3), drawn[12:])


def test_targets_lie_on_their_pixels(tmp_path):
    ((images, targets),) = next(eight_identical_images(tmp_path).batches(0, 0, pin_memory=False))
    assert targets.images.tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(targets.boxes, [bright_box_in(image, 137) for image in images.numpy()], atol=1)


def test_a_picture_that_vanishes_is_a_plain_error_from_a_worker_too(tmp_path):
    images = eight_identical_images(tmp_path)
    (tmp_path / "a.png").unlink()
    with pytest.raises(UserError, match=r"^Cannot read the image \S+a\.png: No such file or directory\.$"):
        two_epochs(images, workers=1)


def test_no_worker_outlives_an_error_whose_traceback_is_kept(tmp_path):
    images = eight_identical_images(tmp_path)
    (tmp_path / "a.png").unlink()
    others = set(multiprocessing.active_children())  # such as joblib's, which it keeps between uses
    with pytest.raises(UserError) as kept:
        two_epochs(images, workers=2)
    assert (kept.tb is not None, set(multiprocessing.active_children()) - others) == (True, set())


def test_a_weighted_image_comes_as_often_as_its_weight_says():
    plan = BatchPlan(image_count=4, batch_size=4, micro_batches=1, seed=0, weights=np.array([1, 1, 1, 5.0]))
    epochs = np.array([plan.image_of(number) for number in range(4 * 300)]).reshape(-1, 4)
    assert set((epochs == 3).sum(axis=1)) == {2, 3}
    np.testing.assert_allclose(np.bincount(epochs.ravel()) / 300, [0.5, 0.5, 0.5, 2.5], atol=0.08)
