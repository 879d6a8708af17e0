"""Runs in Ultralytics' own environment: `python ultralytics_run.py FOLDER SET_UP MINUTES SIDE`.

Trains on FOLDER/data.yaml and writes FOLDER/detections.jsonl. It imports nothing of roaddet's.
"""

import json
import os
import sys
from pathlib import Path

import timm
import torch
from ultralytics import YOLO, settings
from ultralytics.utils import YAML

# Its defaults are made for hundreds of epochs on a GPU. These documented keys suit minutes on a CPU.
SHORT_RUN = {
    "optimizer": "AdamW",
    "lr0": 0.0015,
    "warmup_bias_lr": 0.0,
    "batch": 16,
    "nbs": 16,
    "warmup_epochs": 0.5,
    "cos_lr": True,
    "mosaic": 0.0,
    "scale": 0.25,
    "amp": False,  # it offers mixed precision and channels-last on CUDA only
    "cache": "ram",
    "val": False,
    "plots": False,
    "deterministic": False,
}


def on_resnet18(folder: Path) -> YOLO:
    """YOLO11n's neck and head, read from the installed package, on an ImageNet ResNet-18."""
    config = YOLO("yolo11n.yaml").model.yaml
    taps = {4: 1, 6: 2, 10: 3}  # the layers of its own backbone that its neck reads, and ours

    def renumbered(layer: int) -> int:
        return layer if layer == -1 else taps.get(layer, layer - len(config["backbone"]) + 1 + len(taps))

    for row in config["head"]:
        row[0] = [renumbered(layer) for layer in row[0]] if isinstance(row[0], list) else renumbered(row[0])
    config["backbone"] = [[-1, 1, "TorchVision", [512, "resnet18", None, True, 2, True]]] + [
        [0, 1, "Index", [channels, output]] for channels, output in ((128, 6), (256, 7), (512, 8))
    ]
    YAML.save(folder / "yolo11n-resnet18.yaml", config)
    model = YOLO(folder / "yolo11n-resnet18.yaml")
    imagenet = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).state_dict()
    backbone = model.model.model[0]
    backbone.load_state_dict(dict(zip(backbone.state_dict(), imagenet.values(), strict=True)))
    model.save(folder / "first.pt")
    return YOLO(folder / "first.pt")


def main(folder: Path, set_up: str, minutes: float, side: int) -> None:
    settings.update({"sync": False})
    model = on_resnet18(folder) if set_up == "resnet18" else YOLO(f"{set_up}.yaml")
    # It would leave one core idle.
    threads = int(os.environ["OMP_NUM_THREADS"])
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))
    model.train(data=folder / "data.yaml", time=minutes / 60, imgsz=side, project=folder, **SHORT_RUN)
    with (folder / "detections.jsonl").open("w", encoding="utf-8") as file:
        for result in model.predict(folder / "images/val", conf=0.001, iou=0.5, max_det=100, stream=True):
            line = {
                "image": Path(result.path).name,
                "boxes": result.boxes.xyxy.tolist(),
                "scores": result.boxes.conf.tolist(),
                "labels": [result.names[int(label)] for label in result.boxes.cls],
            }
            file.write(json.dumps(line) + "\n")
    (folder / "epochs.txt").write_text(str(model.trainer.epoch + 1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], float(sys.argv[3]), int(sys.argv[4]))
