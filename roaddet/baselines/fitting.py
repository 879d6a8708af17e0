"""Training the models that are fitted in one go: a stack, a vote and the cascade."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from roaddet.baselines.cascade_fitting import CascadeFitter
from roaddet.baselines.ensembles import Fitted, fit_stack, fit_vote
from roaddet.core.allocator import keep_freed_memory
from roaddet.core.console import counted, log
from roaddet.core.files import write_json
from roaddet.core.labelled import LabelledBoxes, Record
from roaddet.core.metadata import ModelMetadata
from roaddet.core.parallel import map_ahead
from roaddet.core.progress import ProgressBar
from roaddet.core.resizing import fit_scale
from roaddet.data.images.pixels import PixelStore
from roaddet.data.splits.seeded import subsample
from roaddet.engine.checkpoint import BEST
from roaddet.engine.job import Job
from roaddet.engine.run_folder import METRICS
from roaddet.engine.task_runner import estimate_prediction_seconds
from roaddet.inference.predictor import detector_input
from roaddet.inference.runtimes.torch_runtime import TorchRuntime
from roaddet.models.detection.cascade import pattern_codes
from roaddet.models.weights import save_weights

_MOST_CASCADE_IMAGES = 5000
_GROWTH_OF_STAGES = 1.5  # in the time that each takes


def fit(job: Job, train_member: Callable[[Any], Any]) -> None:
    """`train_member` runs `train` for other settings."""
    keep_freed_memory()
    settings, folder = job.settings, job.folder.path
    match settings.model.name:
        case "stack":
            fitted = fit_stack(job)
        case "vote":
            fitted = fit_vote(job, train_member)
        case _:
            fitted = _fit_cascade(job)
    metrics = job.task.score_and_fit(fitted.model, job.val.records, fitted.answers, settings.challenge)
    metrics |= fitted.figures
    job.folder.begin()
    save_weights(folder / BEST, fitted.model)
    subject = f"{settings.model.name} on its validation images"
    job.task.write_report(folder, subject, fitted.notes, metrics, job.val.records, fitted.answers)
    write_json(folder / METRICS, metrics)


def _fit_cascade(job: Job) -> Fitted:
    settings, size = job.settings, job.settings.model.image_size
    records = subsample(job.train, _MOST_CASCADE_IMAGES / len(job.train.records), settings.seed).records
    metadata = ModelMetadata(
        architecture=settings.model.name,
        classes=job.train.classes,
        image_size=size,
        mean=(0.5,) * 3,
        std=(1.0,) * 3,
        anchors=None,
    )
    codes = _read_patterns(records, metadata, job.train.restorations)
    truths = [
        LabelledBoxes(r.boxes * fit_scale(r.width, r.height, size), r.labels, r.classes) for r in records
    ]
    fitter, minutes = CascadeFitter(metadata, codes, truths, settings.seed), settings.trainer.minutes
    for number in range(1, min(settings.model.stages, settings.trainer.epochs or settings.model.stages) + 1):
        began = time.monotonic()
        with ProgressBar(f"Stage {number}: looking for false alarms", None) as bar:
            has_grown = fitter.add_stage(bar.advance)
        if not has_grown:
            break
        if minutes:
            needed = time.monotonic() - began
            needed += estimate_prediction_seconds(job.task, TorchRuntime(fitter.model()), job.val.records)
            if time.monotonic() + _GROWTH_OF_STAGES * needed > job.started + 60 * minutes:
                break
    model = fitter.model()
    stages = zip(metadata.classes, model.metadata.stages, strict=True)
    log(f"Stages from {counted(len(records), 'image')}: {', '.join(f'{name} {n}' for name, n in stages)}")
    notes = ["These images also chose the thresholds, so F1 is optimistic."]
    return Fitted(model, job.task.predict_records(TorchRuntime(model), job.val.records), notes=notes)


def _read_patterns(
    records: Sequence[Record],
    metadata: ModelMetadata,
    restorations: Mapping[str, Callable[[np.ndarray], np.ndarray]],
) -> list[np.ndarray]:
    restored = PixelStore(records, metadata.image_size, restorations=restorations)

    def read(index: int) -> np.ndarray:
        record = records[index]
        assert record.path is not None
        return pattern_codes(
            detector_input(restored[index] if record.name in restorations else record.path, metadata)
        )

    codes = []
    with ProgressBar("Reading images", len(records)) as bar:
        for each in map_ahead(read, range(len(records))):
            codes.append(each)
            bar.advance()
    return codes
