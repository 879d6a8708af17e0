"""The detector contract for any network that scores and refines a grid of prior boxes."""

import torch
from torch import Tensor, nn

from roaddet.core.metadata import ModelMetadata
from roaddet.models.contract import Candidates, Loss, RawOutputs, Targets, Trainable
from roaddet.models.detection import box_coding
from roaddet.models.detection.box_voting import vote
from roaddet.models.detection.losses import AlignedLoss, FocalLoss
from roaddet.models.detection.network import DenseNetwork

CANDIDATE_COUNT = 1000


class DenseDetector(Trainable):
    anchors: Tensor

    def __init__(
        self, network: DenseNetwork, metadata: ModelMetadata, criterion: AlignedLoss | FocalLoss
    ) -> None:
        super().__init__(metadata)
        self.network = network
        self.criterion = criterion
        self.register_buffer("anchors", network.priors(metadata.image_size), persistent=False)
        network.reset_predictions(criterion.prior_probability)

    @property
    def backbone(self) -> nn.Module:
        return self.network.body

    def stem(self) -> list[nn.Module]:
        return self.network.stem()

    def blocks(self) -> list[nn.Module]:
        return self.network.blocks()

    def forward(self, images: Tensor) -> RawOutputs:
        return self.network(self.normalise(images))

    def loss(self, outputs: RawOutputs, targets: Targets) -> Loss:
        logits, offsets = outputs
        return self.criterion(logits, offsets, self.anchors, targets)

    def decode(self, outputs: RawOutputs) -> Candidates:
        logits, offsets = outputs
        class_count = logits.shape[-1]
        flat_logits = logits.float().flatten(1)
        best_logits, slots = flat_logits.topk(min(CANDIDATE_COUNT, flat_logits.shape[1]))
        anchor_ids = torch.div(slots, class_count, rounding_mode="trunc")
        best_offsets = offsets.gather(1, anchor_ids[..., None].expand(-1, -1, 4)).float()
        boxes = box_coding.decode(best_offsets, self.anchors[anchor_ids])
        scores, labels = best_logits.sigmoid(), slots - anchor_ids * class_count
        return Candidates(vote(boxes, scores, labels) if self.metadata.box_voting else boxes, scores, labels)
