import math

import pytest
import torch
from torchvision.models.detection._utils import Matcher
from torchvision.ops import box_iou, distance_box_iou_loss

from roaddet.models.contract import Targets
from roaddet.models.detection import assignment, box_coding
from roaddet.models.detection.anchors import STOCK, anchor_grid
from roaddet.models.detection.effdet_import import effdet
from roaddet.models.detection.efficientdet import EfficientDetNetwork
from roaddet.models.detection.losses import AlignedLoss

ANCHORS = torch.from_numpy(anchor_grid(STOCK, (128, 256))).float()
BOXES = torch.tensor(
    [[20.3, 30.1, 71.7, 75.2], [103.1, 9.7, 151.2, 120.4], [33.3, 51.9, 180.1, 88.8], [27, 35, 76, 81.5]]
)
TARGETS = Targets(BOXES, torch.tensor([1, 0, 2, 0]), torch.tensor([0, 0, 2, 0]))


def random_outputs():
    torch.manual_seed(0)
    return torch.randn(3, len(ANCHORS), 3) - 3, 0.3 * torch.randn(3, len(ANCHORS), 4)


def test_the_focal_loss_equals_effdets():
    config = effdet.get_efficientdet_config("tf_efficientdet_d0")
    config.update(image_size=(128, 256), num_classes=3)
    per_image = [TARGETS.images == image for image in range(3)]
    wanted = effdet.anchors.AnchorLabeler(effdet.anchors.Anchors.from_config(config), 3).batch_label_anchors(
        [BOXES[mask][:, [1, 0, 3, 2]] for mask in per_image], [TARGETS.labels[mask] + 1 for mask in per_image]
    )
    logits, offsets = random_outputs()

    def as_levels(values):
        grids = [(128 // 2**level, 256 // 2**level) for level in range(3, 8)]
        levels = values.split([9 * rows * columns for rows, columns in grids], dim=1)
        return [v.reshape(3, *grid, -1).permute(0, 3, 1, 2) for v, grid in zip(levels, grids, strict=True)]

    _, class_loss, box_loss = effdet.loss.DetectionLoss(config)(
        as_levels(logits), as_levels(offsets[..., [1, 0, 3, 2]]), *wanted
    )
    ours = EfficientDetNetwork.published_loss(logits, offsets, ANCHORS, TARGETS)
    assert ours.normaliser == wanted[2].sum()
    assert ours.terms["class"] / (ours.normaliser + 1) == pytest.approx(class_loss.item(), rel=1e-4)
    assert ours.terms["box"] / (ours.normaliser + 1) == pytest.approx(50 * box_loss.item(), rel=1e-4)


@pytest.mark.parametrize("targets_at_once", [1, 3, 4])
def test_overlap_matching_equals_torchvisions_in_chunks_of_any_size(monkeypatch, targets_at_once):
    monkeypatch.setattr(assignment, "_PAIRS_AT_ONCE", targets_at_once * len(ANCHORS))
    matches = assignment.iou_assignment(ANCHORS, TARGETS, 3, 0.5, 0.4)
    first_image = torch.tensor([0, 1, 3])
    expected = Matcher(0.5, 0.4)(box_iou(BOXES[first_image], ANCHORS))
    assert torch.equal(matches[0], torch.where(expected >= 0, first_image[expected], expected))
    assert set(matches[1].tolist()) == {assignment.BACKGROUND}
    assert set(matches[2].tolist()) == {assignment.IGNORED, assignment.BACKGROUND, 2}


def test_a_hairline_box_still_gets_anchors_at_its_centre():
    targets = Targets(torch.tensor([[99.0, 60, 100, 61]]), torch.tensor([0]), torch.tensor([0]))
    assert (assignment.iou_assignment(ANCHORS, targets, 1, 0.5, 0.5) == 0).sum() == 1
    chosen, quality = assignment.task_aligned_assignment(ANCHORS, targets, *random_outputs())
    centres = (ANCHORS[chosen[0], :2] + ANCHORS[chosen[0], 2:]) / 2
    assert (centres - torch.tensor([99.5, 60.5])).abs().max() < 24
    assert quality.max() > 0


def test_alignment_prefers_the_anchor_that_predicts_well_and_gives_none_to_two_targets():
    logits, offsets = random_outputs()
    runner_up = box_coding.iou(BOXES[2], ANCHORS).topk(20).indices[-1]
    offsets[2, runner_up], logits[2, runner_up, 2] = box_coding.encode(BOXES[2], ANCHORS[runner_up]), 5
    chosen, quality = assignment.task_aligned_assignment(ANCHORS, TARGETS, logits, offsets)
    assert (chosen[2, 0], quality[2, 0]) == (runner_up, pytest.approx(1))
    assert set(chosen[0].tolist()) & set(chosen[3].tolist())
    assert not set(chosen[0][quality[0] > 0].tolist()) & set(chosen[3][quality[3] > 0].tolist())


def test_the_aligned_loss_of_pure_background_by_hand():
    nothing = Targets(*(values[:0] for values in TARGETS))
    loss = AlignedLoss()(torch.zeros(1, len(ANCHORS), 1), torch.zeros(1, len(ANCHORS), 4), ANCHORS, nothing)
    assert loss.terms["class"] == pytest.approx(len(ANCHORS) * math.log(2))


@pytest.mark.parametrize("criterion", [AlignedLoss(), EfficientDetNetwork.published_loss])
def test_losses_add_up_over_images(criterion):
    logits, offsets = random_outputs()

    def totals(loss):
        return torch.stack([*loss.terms.values(), loss.normaliser])

    def alone(image):
        boxes, labels, images = (values[TARGETS.images == image] for values in TARGETS)
        return criterion(logits[[image]], offsets[[image]], ANCHORS, Targets(boxes, labels, 0 * images))

    torch.testing.assert_close(
        sum(totals(alone(n)) for n in range(3)), totals(criterion(logits, offsets, ANCHORS, TARGETS))
    )


def test_the_distance_iou_loss_and_its_gradient_equal_torchvisions():
    shaken = (
        BOXES + torch.tensor([[3.0, -2, 9, 4], [200, 0, 200, 0], [5, 5, -5, -5], [1, 1, 2, 2]])
    ).requires_grad_()
    losses = box_coding.distance_iou_loss(shaken, BOXES), distance_box_iou_loss(shaken, BOXES)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss.sum(), shaken) for loss in losses))
