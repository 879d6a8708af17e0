"""Assigning anchors to target boxes, for a whole batch at once."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from roaddet.models.contract import Targets
from roaddet.models.detection import box_coding

BACKGROUND = -1
IGNORED = -2

# Targets meet anchors this many pairs at a time: D7 has over a million anchors.
_PAIRS_AT_ONCE = 2**25

# Task-aligned assignment (Feng et al. 2021, arXiv 2108.07755), among the anchors nearest to a target.
_NEAREST_ANCHORS = 48
_POSITIVES_PER_TARGET = 12
_SCORE_POWER = 0.5
_OVERLAP_POWER = 4.0


class Positives(NamedTuple):
    anchors: Tensor  # (T, K) the anchors chosen for each target
    quality: Tensor  # (T, K) the score that each should give; 0 where another target took it


@torch.no_grad()
def iou_assignment(
    anchors: Tensor, targets: Targets, batch_size: int, positive_iou: float, negative_iou: float
) -> Tensor:
    """Return (B, A): the index of each anchor's target, or BACKGROUND or IGNORED.

    An anchor takes the target that it overlaps most, and every target gets at least its best anchor.
    """
    best_overlap = anchors.new_zeros(batch_size, len(anchors))
    matches = torch.full_like(best_overlap, BACKGROUND, dtype=torch.int64)
    forced = matches.clone()
    for target_ids, overlaps in _overlaps_in_chunks(targets.boxes, anchors):
        images = targets.images[target_ids]
        rows = images[:, None].expand_as(overlaps)
        best_overlap.scatter_reduce_(0, rows, overlaps, "amax")
        # Within a chunk only the winners stand; a later chunk's winner has the higher index.
        winners = torch.where(overlaps == best_overlap[images], target_ids[:, None], BACKGROUND)
        matches.scatter_reduce_(0, rows, winners, "amax")
        forced.view(-1).scatter_reduce_(0, images * len(anchors) + overlaps.argmax(dim=1), target_ids, "amax")
    matches = torch.where(best_overlap < positive_iou, IGNORED, matches)
    matches = torch.where(best_overlap < negative_iou, BACKGROUND, matches)
    return torch.where(forced >= 0, forced, matches)


@torch.no_grad()
def task_aligned_assignment(anchors: Tensor, targets: Targets, logits: Tensor, offsets: Tensor) -> Positives:
    """Give each target the nearby anchors that already predict it best, in both class and place."""
    nearest = [
        _closeness(overlaps, targets.boxes[target_ids], anchors).topk(_NEAREST_ANCHORS).indices
        for target_ids, overlaps in _overlaps_in_chunks(targets.boxes, anchors)
    ]
    nearby = torch.cat(nearest) if nearest else targets.labels.new_zeros(0, _NEAREST_ANCHORS)
    images = targets.images[:, None]
    predicted = box_coding.decode(offsets[images, nearby].float(), anchors[nearby])
    # The floor keeps a hairline box learnable while no prediction touches it yet.
    overlap = box_coding.iou(predicted, targets.boxes[:, None]).nan_to_num().clamp(min=0.05)
    score = logits[images, nearby, targets.labels[:, None]].float().sigmoid().clamp(min=1e-6)

    alignment, order = (score**_SCORE_POWER * overlap**_OVERLAP_POWER).topk(_POSITIVES_PER_TARGET)
    chosen, overlap = nearby.gather(1, order), overlap.gather(1, order)
    quality = alignment / alignment[:, :1] * overlap.amax(dim=1, keepdim=True)

    slots = images * len(anchors) + chosen
    strongest_claim = anchors.new_zeros(len(logits) * len(anchors))
    strongest_claim.scatter_reduce_(0, slots.flatten(), overlap.flatten(), "amax")
    return Positives(chosen, quality * (overlap == strongest_claim[slots]))


def _overlaps_in_chunks(boxes: Tensor, anchors: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the indices of some targets, and their (t, A) IoU with all anchors."""
    by_coordinate = anchors.T.contiguous().T  # each coordinate in one run of memory, which vectorises
    step = max(1, _PAIRS_AT_ONCE // len(anchors))
    for start in range(0, len(boxes), step):
        target_ids = torch.arange(start, min(start + step, len(boxes)), device=boxes.device)
        yield target_ids, box_coding.iou(boxes[target_ids, None], by_coordinate)


def _closeness(overlaps: Tensor, boxes: Tensor, anchors: Tensor) -> Tensor:
    """Return the IoU with ties broken by distance, since all anchors around a small box overlap it alike."""
    across = (anchors[:, 0] + anchors[:, 2]) - (boxes[:, 0:1] + boxes[:, 2:3])
    down = (anchors[:, 1] + anchors[:, 3]) - (boxes[:, 1:2] + boxes[:, 3:4])
    return overlaps - 1e-5 * (across.abs() + down.abs())
