"""Runs in Ultralytics' own environment, and imports nothing of roaddet's.

`python ultralytics_predict.py prepare MODEL SIDE` writes MODEL.pt and its OpenVINO export.
`python ultralytics_predict.py predict WEIGHTS SIDE IMAGES OUT` writes the detections.
"""

import json
import os
import sys
from pathlib import Path

import torch
from ultralytics import YOLO, settings
from ultralytics.nn.tasks import DetectionModel


def prepare(name: str, side: str) -> None:
    """Save and export a model. Its random weights find nothing, which spares it the work of NMS."""
    settings.update({"sync": False})
    model = YOLO(f"{name}.yaml")
    model.model = DetectionModel(f"{name}.yaml", nc=4)
    model.save(f"{name}.pt")
    YOLO(f"{name}.pt").export(format="openvino", imgsz=int(side))


def predict(weights: str, side: str, images: str, out: str) -> None:
    model = YOLO(weights, task="detect")
    # It would leave one core idle.
    model.add_callback(
        "on_predict_start", lambda _: torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    )
    with Path(out).open("w", encoding="utf-8") as file:
        for result in model.predict(images, imgsz=int(side), stream=True, verbose=False):
            file.write(json.dumps({"image": result.path, "boxes": result.boxes.data.tolist()}) + "\n")


if __name__ == "__main__":
    {"prepare": prepare, "predict": predict}[sys.argv[1]](*sys.argv[2:])
