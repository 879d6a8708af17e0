"""torchvision's RetinaNet on ResNet-50, trained as its reference script does by default."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torchvision.io import ImageReadMode, decode_image
from torchvision.models.detection import retinanet_resnet50_fpn_v2

from benchmarks.harness import CLASSES
from roaddet.core.labelled import Record


def train(records: Sequence[Record], side: int, batch: int, bf16: bool, device: str) -> Iterator[None]:
    """Endlessly, yielding after each step. `bf16` also turns on channels-last."""
    model = retinanet_resnet50_fpn_v2(num_classes=len(CLASSES), min_size=side, max_size=side)
    # With pretrained weights, torchvision by default freezes the stem and the first stage.
    for name, parameter in model.backbone.body.named_parameters():
        parameter.requires_grad_(name.startswith(("layer2", "layer3", "layer4")))
    model.to(device, memory_format=torch.channels_last if bf16 else torch.contiguous_format)
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], 1e-5, momentum=0.9)
    workers = 4 if device == "cuda" else 0
    loader = torch.utils.data.DataLoader(records, batch, True, num_workers=workers, collate_fn=_load)
    for images, targets in itertools.chain.from_iterable(itertools.repeat(loader)):
        targets = [{key: value.to(device) for key, value in target.items()} for target in targets]
        with torch.autocast(device, torch.bfloat16, enabled=bf16):
            loss = sum(model([image.to(device) for image in images], targets).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield


def _load(records: Sequence[Record]) -> tuple[list[torch.Tensor], list[dict[str, Any]]]:
    images = [decode_image(str(record.path), ImageReadMode.RGB) / 255 for record in records]
    return images, [
        {"boxes": torch.tensor(r.boxes).float(), "labels": torch.tensor(r.labels)} for r in records
    ]
