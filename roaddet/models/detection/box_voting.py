"""Box voting (Gidaris and Komodakis 2015), as part of a model's decoding so that exports have it too."""

import torch
from torch import Tensor

from roaddet.models.detection import box_coding

_VOTERS = 128
_LEAST_IOU = 0.4
_SMALLEST_SIDE = 0.01  # keeps an empty box from dividing by zero


def vote(boxes: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
    """Move each of the best (B, N, 4) boxes to the weighted mean of those that overlap it in its class.

    The boxes come best first. A weight falls to zero at the least overlap and at the last voter's score, so
    that another runtime's rounding cannot make a box jump.
    """
    voters, scores, labels = boxes[:, :_VOTERS], scores[:, :_VOTERS], labels[:, :_VOTERS]
    solid = torch.cat([voters[..., :2], voters[..., 2:] + _SMALLEST_SIDE], dim=-1)
    closeness = (box_coding.iou(solid[:, :, None], solid[:, None]) - _LEAST_IOU).clamp(min=0)
    floor = scores[:, -1:]
    weights = closeness * (labels[:, :, None] == labels[:, None]) * (scores - floor)[:, None]
    # Shifts, not coordinates, which would lose whole pixels in 16 bits.
    shifts = (weights[..., None] * (voters[:, None] - voters[:, :, None])).sum(dim=2)
    total = weights.sum(dim=2) + (1 - _LEAST_IOU) * floor + 1e-9
    return torch.cat([voters + shifts / total[..., None], boxes[:, _VOTERS:]], dim=1)
