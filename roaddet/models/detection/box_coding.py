"""Boxes as offsets from anchors, and overlaps between tensors of boxes. All functions broadcast."""

import math

import torch
from torch import Tensor

# An untrained network must not overflow `exp`.
_LARGEST_LOG_GROWTH = math.log(64)


def encode(boxes: Tensor, anchors: Tensor) -> Tensor:
    """Return (dx, dy, log w, log h) of each box, in units of its anchor's sides."""
    centres, sides = _centres_and_sides(boxes)
    anchor_centres, anchor_sides = _centres_and_sides(anchors)
    return torch.cat([(centres - anchor_centres) / anchor_sides, (sides / anchor_sides).log()], dim=-1)


def decode(offsets: Tensor, anchors: Tensor) -> Tensor:
    anchor_centres, anchor_sides = _centres_and_sides(anchors)
    centres = anchor_centres + offsets[..., :2] * anchor_sides
    half_sides = offsets[..., 2:].clamp(max=_LARGEST_LOG_GROWTH).exp() * anchor_sides / 2
    return torch.cat([centres - half_sides, centres + half_sides], dim=-1)


def iou(first: Tensor, second: Tensor) -> Tensor:
    left_a, top_a, right_a, bottom_a = first.unbind(-1)
    left_b, top_b, right_b, bottom_b = second.unbind(-1)
    width = (torch.minimum(right_a, right_b) - torch.maximum(left_a, left_b)).clamp(min=0)
    height = (torch.minimum(bottom_a, bottom_b) - torch.maximum(top_a, top_b)).clamp(min=0)
    intersection = width * height
    areas = (right_a - left_a) * (bottom_a - top_a) + (right_b - left_b) * (bottom_b - top_b)
    return intersection / (areas - intersection)


def distance_iou_loss(first: Tensor, second: Tensor) -> Tensor:
    """Return the DIoU loss (Zheng et al. 2020). torchvision's makes the host wait for the GPU."""
    distance = (_centres_and_sides(first)[0] - _centres_and_sides(second)[0]).square().sum(-1)
    hull = torch.maximum(first[..., 2:], second[..., 2:]) - torch.minimum(first[..., :2], second[..., :2])
    return 1 - iou(first, second) + distance / hull.square().sum(-1)


def _centres_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
