"""A task that counts the damage of each class in an image. docs/architecture.md quotes it."""

import json
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import nn

from roaddet.augment.pipeline import Augmentation
from roaddet.core.console import log
from roaddet.core.files import write_json, write_text
from roaddet.core.framing import Framing
from roaddet.core.metadata import ModelMetadata
from roaddet.data.loading import load_dataset
from roaddet.engine.task import Evaluation
from roaddet.inference.images import load_image
from roaddet.inference.parity import Parity, paired_outputs
from roaddet.inference.predictor import detector_input
from roaddet.inference.streaming import Prediction, Streaming, stream
from roaddet.models.contract import Loss, Trainable
from roaddet.tasks.contract import Task
from roaddet.tasks.predicting import PredictOutput


class Counter(Trainable):
    """The task's one model family: a Poisson regression on pooled features."""

    output_names = ("counts",)

    def __init__(self, metadata):
        super().__init__(metadata)
        self.features = nn.Sequential(nn.Conv2d(3, 8, 8, stride=8), nn.ReLU())
        self.log_counts = nn.Linear(8, len(metadata.classes))

    @property
    def backbone(self):
        return self.features

    def stem(self):
        return []

    def blocks(self):
        return [self.features]

    def forward(self, images):
        return (self.log_counts(self.features(self.normalise(images)).mean((2, 3))),)

    def decode(self, outputs):
        return (outputs[0].float().exp(),)

    def loss(self, outputs, targets):
        log_counts = outputs[0].float()
        counts = torch.zeros_like(log_counts)
        counts.index_put_((targets.images, targets.labels), torch.tensor(1.0), accumulate=True)
        loss = nn.functional.poisson_nll_loss(log_counts, counts, reduction="sum")
        return Loss({"count": loss}, torch.tensor(float(len(counts))))


class Counts(NamedTuple):
    by_class: dict[str, float]

    @property
    def names(self):
        return [name for name, count in self.by_class.items() for _ in range(round(count))]


class CountPredictor(Streaming):
    def __init__(self, runtime):
        self.runtimes, self.classes = [runtime], runtime.metadata.classes

    def stream(self, images, threshold=None, count=None):
        return stream(images, lambda image: load_image(image, lambda *_: 1), self._run, 1, 1)

    def _run(self, batch):
        (image,) = batch
        (counts,) = self.runtimes[0](detector_input(image.pixels, self.metadata)[None])
        found = Counts(dict(zip(self.classes, counts[0].tolist(), strict=True)))
        return [Prediction(found, image.width, image.height)]


class CountOutput(PredictOutput):
    nothing = Counts({})

    def fields(self, found):
        return {"counts": found.by_class}

    def draw(self, pixels, found):
        return cv2.putText(
            pixels.copy(), str(len(found.names)), (10, 40), cv2.FONT_HERSHEY_PLAIN, 3, (255, 0, 0)
        )

    def headline(self, total):
        return f"Counted {total} in"


class CountParity(Parity):
    good_drift = 0.01

    def model_input(self, image, metadata):
        return detector_input(image, metadata)

    def gaps(self, expected, actual):
        return abs(expected[0] - actual[0]).max(), 0.0

    def int8_drift(self, source, converted, inputs):
        pairs = paired_outputs(source, converted, list(inputs))
        return max(abs(expected - actual).sum() / expected.sum() for (expected,), (actual,) in pairs)


def score_counts(records, predictions):
    """`closeness` is 1 / (1 + the mean absolute error of a count), so that higher is better."""
    errors = [
        abs(count - record.names.count(name))
        for record, found in zip(records, predictions, strict=True)
        for name, count in found.by_class.items()
    ]
    return {"closeness": 1 / (1 + float(np.mean(errors))), "truths": len(records), "per_class": {}}


class CountingTask(Task):
    output = CountOutput
    parity = CountParity()

    def build_metadata(self, settings, train, framing, mean, std):
        return ModelMetadata(
            task=self.spec.name,
            architecture=settings.model.name,
            classes=train.classes,
            image_size=framing.image_size,
            mean=mean,
            std=std,
            anchors=None,
        )

    def build_model(self, settings, metadata, records, pretrained):
        return Counter(metadata)

    def augmentation(self, settings, metadata, policy):
        return Augmentation(
            Framing.of(metadata), metadata.padding_colour, policy, settings.augment.flip, (1, 1)
        )

    def predictor(self, runtimes, settings, stored):
        return CountPredictor(*runtimes)

    def predict_records(self, runtime, records, on_image=lambda: None):
        predictions = []
        for found in CountPredictor(runtime).predict_many([record.path for record in records]):
            predictions.append(found)
            on_image()
        return predictions

    def score_and_fit(self, model, val, predictions, year):
        return score_counts(val, predictions)

    def evaluate_weights(self, weights, settings, staging, out):
        records = load_dataset(settings.truth, settings.classes, "truth", True).records
        predictions = self.predict_records(weights.predictor(len(records)).runtimes[0], records)
        return Evaluation(records, predictions, score_counts(records, predictions))

    def evaluate_file(self, path, settings):
        records = load_dataset(settings.truth, settings.classes, "truth", True).records
        lines = {line["image"]: line for line in map(json.loads, path.read_text().splitlines())}
        predictions = [Counts(lines[record.path.name]["counts"]) for record in records]
        return Evaluation(records, predictions, score_counts(records, predictions))

    def print_scores(self, metrics):
        log(f"Closeness {metrics['closeness']:.3f}")

    def write_report(self, folder, subject, scored, history=(), weights=None):
        write_text(folder / "report.html", f"<p>Closeness {scored.metrics['closeness']:.3f}</p>")
        write_json(folder / "analysis.json", {"counts": [found.by_class for found in scored.predictions]})
