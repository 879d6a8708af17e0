import copy

import pytest
import torch
from timm.layers import convert_sync_batchnorm

from roaddet.engine.performance.memory import ActivationBytes, fit_batch, measure_activations
from roaddet.models.contract import Targets
from roaddet.models.factory import build_detector
from roaddet.models.layers.gradient_checkpointing import enable_checkpointing
from roaddet.models.layers.norms import batch_norms
from tests.helpers import assert_same_tensors, metadata

FAMILIES = ["roadnet_n", "d0", "retinanet_resnet50", "retinanet_vgg19"]
TARGETS = Targets(torch.tensor([[20.0, 40, 100, 70]]), torch.tensor([1]), torch.tensor([0]))


def with_checkpointing(detector):
    detector = copy.deepcopy(detector)
    for block in detector.blocks():
        enable_checkpointing(block)
    return detector


def total_loss(detector, images):
    return sum(detector.loss(detector(images), TARGETS).terms.values())


@pytest.mark.parametrize("architecture", FAMILIES)
def test_checkpointing_changes_neither_gradients_nor_statistics(architecture):
    plain = build_detector(metadata(architecture), drop_path=0.3)
    recomputing, images = with_checkpointing(plain), torch.randint(256, (2, 128, 128, 3))
    for detector in (plain, recomputing):
        torch.manual_seed(0)
        total_loss(detector, images).backward()
    gradients = [{name: p.grad for name, p in model.named_parameters()} for model in (plain, recomputing)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
    assert_same_tensors(recomputing.state_dict(), plain.state_dict())
    assert all(norm.num_batches_tracked <= 1 and norm.momentum == 0.1 for norm in batch_norms(recomputing))


def peak_bytes(detector, images):
    """By the allocator's own record of a forward and a backward pass, less the gradients."""
    with torch.profiler.profile(profile_memory=True) as profile:
        total_loss(detector, images).backward()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = torch.tensor([event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())])
    return changes.cumsum(0).max().item()


@pytest.mark.parametrize(
    ("architecture", "side"), [("d0", 256), pytest.param("d7", 384, marks=pytest.mark.slow)]
)
def test_checkpointing_saves_memory_and_the_estimates_are_safe(architecture, side):
    plain = build_detector(metadata(architecture, side)).place_on(torch.device("cpu"))
    images = torch.zeros(2, side, side, 3)
    estimate = measure_activations(plain, plain.blocks(), images, torch.float32)
    assert plain.training
    assert all(norm.num_batches_tracked == 0 for norm in batch_norms(plain))

    peaks = peak_bytes(plain, images), peak_bytes(with_checkpointing(plain), images)
    assert peaks[0] > (2.5 if architecture == "d7" else 1.5) * peaks[1]
    assert 0.6 < peaks[0] / estimate.plain < 1.3
    assert 0.6 < peaks[1] / estimate.checkpointed < 1.3


@pytest.mark.parametrize(
    ("room", "checkpointing", "expected"),
    [
        (1200, "auto", (1, False)),
        (600, "auto", (2, False)),
        (200, "auto", (2, True)),
        (200, False, (8, False)),
        (1, "auto", (8, True)),
    ],
)
def test_a_batch_is_split_as_memory_demands(room, checkpointing, expected):
    assert fit_batch(8, ActivationBytes(plain=100, checkpointed=25), room, "auto", checkpointing) == expected


def test_four_images_of_d7_are_one_piece_on_an_80_gb_card():
    """In GiB, from an H100. A second micro-batch would double the kernel launches."""
    assert fit_batch(4, ActivationBytes(plain=12.62, checkpointed=1.69), 69, "auto", "auto") == (1, False)


def test_checkpointing_is_still_chosen_for_pieces_set_by_hand():
    needs = ActivationBytes(plain=100, checkpointed=25)
    assert [fit_batch(8, needs, 600, micro_batches, "auto") for micro_batches in (1, 2)] == [
        (1, True),
        (2, False),
    ]


@pytest.mark.parametrize("architecture", FAMILIES)
def test_conversion_to_synchronised_norms_changes_no_output(architecture):
    torch.manual_seed(0)
    detector, images = build_detector(metadata(architecture)), torch.randint(256, (2, 128, 128, 3))
    for norm in batch_norms(detector):
        (
            norm.weight.data.uniform_(0.5, 1.5),
            norm.running_mean.normal_(0, 0.1),
            norm.running_var.uniform_(0.5, 1.5),
        )
    converted = copy.deepcopy(detector)
    parameters = list(converted.parameters())
    convert_sync_batchnorm(converted)
    assert all(isinstance(norm, torch.nn.SyncBatchNorm) for norm in batch_norms(converted))
    assert all(a is b for a, b in zip(parameters, converted.parameters(), strict=True))
    assert list(converted.state_dict()) == list(detector.state_dict())
    assert_same_tensors(converted.eval()(images), detector.eval()(images))
