"""EfficientDet from effdet, with its own loader, transforms, anchor labeller, loss and decoding."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.utils import ModelEmaV3

from benchmarks.harness import CLASSES, RATIOS
from roaddet.core.labelled import Detections, Record
from roaddet.core.resources import usable_cores
from roaddet.models.detection.effdet_import import effdet


@dataclass(frozen=True)
class Flags:
    bf16: bool = False
    channels_last: bool = False

    def __str__(self) -> str:
        return " and ".join(["bf16"] * self.bf16 + ["channels-last"] * self.channels_last) or "defaults"


class _Images(torch.utils.data.Dataset):
    """What effdet's own data set class gives its transforms."""

    def __init__(self, records: Sequence[Record], transform: Any = None) -> None:
        self.records, self.transform = records, transform

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Any:
        record = self.records[index]
        target = {"bbox": record.boxes[:, [1, 0, 3, 2]].astype(np.float32), "cls": record.labels + 1}
        return self.transform(Image.open(record.path).convert("RGB"), target)


class StockEfficientDet:
    def __init__(self, name: str, side: int, flags: Flags, device: str, pretrained: bool = False) -> None:
        self._config = effdet.get_efficientdet_config(f"tf_efficientdet_{name}")
        self._config.update(
            image_size=(side, side), num_classes=len(CLASSES), aspect_ratios=RATIOS, anchor_scale=3.0
        )
        # With the stock 0.01, the statistics of a run of minutes never catch up with its weights.
        self._config.update(backbone_args={}, norm_kwargs={"eps": 1e-3, "momentum": 0.1})
        self._side, self._flags, self._device = side, flags, device
        self._layout = torch.channels_last if flags.channels_last else torch.contiguous_format
        network = effdet.EfficientDet(self._config, pretrained_backbone=pretrained)
        self._bench = effdet.DetBenchTrain(network, create_labeler=False)
        self._bench.to(device, memory_format=self._layout)
        self._average = ModelEmaV3(self._bench, 0.9998, use_warmup=True)
        torch.backends.cudnn.benchmark = True

    def train(
        self, records: Sequence[Record], batch: int, lr: Callable[[], float], scale: tuple[float, float]
    ) -> Iterator[None]:
        """Endlessly, yielding after each step."""
        transform = effdet.data.transforms.transforms_coco_train(self._side, use_prefetcher=True)
        transform.transforms[1].scale = scale
        on_gpu = self._device == "cuda"
        loader = effdet.data.create_loader(
            _Images(records),
            self._side,
            batch,
            is_training=True,
            use_prefetcher=on_gpu,  # which needs CUDA
            num_workers=usable_cores() - 1 if on_gpu else 0,
            pin_mem=on_gpu,
            anchor_labeler=effdet.anchors.AnchorLabeler(
                effdet.anchors.Anchors.from_config(self._config), len(CLASSES)
            ),
            transform_fn=transform,
        )
        optimizer = torch.optim.AdamW(self._bench.parameters(), fused=True)
        epochs = itertools.chain.from_iterable(itertools.repeat(loader))
        for step, (images, targets) in enumerate(epochs, start=1):
            images = (images if on_gpu else _normalised(images)).contiguous(memory_format=self._layout)
            with torch.autocast(self._device, torch.bfloat16, enabled=self._flags.bf16):
                loss = self._bench(images, targets)["loss"]
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._bench.parameters(), 10)
            optimizer.param_groups[0]["lr"] = lr()
            optimizer.step()
            self._average.update(self._bench, step)
            yield

    @torch.no_grad()
    def detect(self, records: Sequence[Record], batch_size: int = 8) -> list[Detections]:
        bench = effdet.DetBenchPredict(self._average.module.model).to(self._device).eval()
        dataset = _Images(
            records, effdet.data.transforms.transforms_coco_eval(self._side, use_prefetcher=True)
        )
        detections, on_gpu = [], self._device == "cuda"
        workers = usable_cores() - 1 if on_gpu else 0
        for images, targets in torch.utils.data.DataLoader(
            dataset, batch_size, num_workers=workers, collate_fn=effdet.data.loader.DetectionFastCollate()
        ):
            images = _normalised(images.to(self._device)).contiguous(memory_format=self._layout)
            with torch.autocast(self._device, torch.bfloat16, enabled=self._flags.bf16):
                batch = bench(images).float().cpu().numpy()
            for rows, scale in zip(batch, targets["img_scale"], strict=True):
                rows = rows[rows[:, 4] > 0].astype(np.float64)
                labels = rows[:, 5].astype(np.int64) - 1
                detections.append(Detections(rows[:, :4] * scale.item(), labels, CLASSES, rows[:, 4]))
        return detections


def _normalised(images: torch.Tensor) -> torch.Tensor:
    statistics = torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD], device=images.device)
    mean, std = 255 * statistics.view(2, 3, 1, 1)
    return (images - mean) / std
