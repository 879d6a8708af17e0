"""Losses for anchor-based heads. `logits` is (B, A, classes), `offsets` (B, A, 4) and `anchors` (A, 4)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss

from roaddet.models.contract import Loss, Targets
from roaddet.models.detection import box_coding
from roaddet.models.detection.assignment import IGNORED, iou_assignment, task_aligned_assignment


@dataclass(frozen=True)
class AlignedLoss:
    """BCE of the scores against each box's quality, and DIoU loss, with task-aligned assignment."""

    box_weight: float = 2.0
    # The score of an untrained network, low so that the background does not swamp the first steps.
    prior_probability: float = 0.0015

    def __call__(self, logits: Tensor, offsets: Tensor, anchors: Tensor, targets: Targets) -> Loss:
        chosen, quality = task_aligned_assignment(anchors, targets, logits, offsets)
        images = targets.images[:, None]

        logits = logits.float()
        class_targets = torch.zeros_like(logits)
        slots = (images * len(anchors) + chosen) * logits.shape[-1] + targets.labels[:, None]
        class_targets.view(-1).scatter_reduce_(0, slots.flatten(), quality.flatten(), "amax")
        class_loss = functional.binary_cross_entropy_with_logits(logits, class_targets, reduction="sum")

        predicted = box_coding.decode(offsets[images, chosen].float(), anchors[chosen])
        box_loss = box_coding.distance_iou_loss(predicted, targets.boxes[:, None])
        return Loss({"class": class_loss, "box": self.box_weight * (box_loss * quality).sum()}, quality.sum())


@dataclass(frozen=True)
class FocalLoss:
    """The papers' loss: anchors matched by overlap, focal loss on scores and smooth L1 on offsets."""

    gamma: float
    smooth_l1_beta: float
    box_weight: float
    negative_iou: float
    positive_iou: float = 0.5
    alpha: float = 0.25
    prior_probability: float = 0.01

    def __call__(self, logits: Tensor, offsets: Tensor, anchors: Tensor, targets: Targets) -> Loss:
        matches = iou_assignment(anchors, targets, len(logits), self.positive_iou, self.negative_iou)
        # Negatives get a unit box, appended to the targets, so that no shape depends on the data.
        is_positive = matches >= 0
        target_ids = torch.where(is_positive, matches, len(targets.boxes))
        boxes = functional.pad(targets.boxes, (0, 0, 0, 1))
        boxes[-1, 2:].fill_(1)
        labels = functional.pad(targets.labels, (0, 1), value=-1)

        logits = logits.float()
        class_ids = torch.arange(logits.shape[-1], device=logits.device)
        class_targets = (labels[target_ids, None] == class_ids).float()
        per_anchor = sigmoid_focal_loss(logits, class_targets, self.alpha, self.gamma).sum(dim=-1)
        class_loss = (per_anchor * (matches != IGNORED)).sum()

        box_targets = box_coding.encode(boxes[target_ids], anchors)
        errors = functional.smooth_l1_loss(
            offsets.float(), box_targets, reduction="none", beta=self.smooth_l1_beta
        )
        box_loss = (errors * is_positive[..., None]).sum()
        return Loss({"class": class_loss, "box": self.box_weight * box_loss}, class_targets.sum())
