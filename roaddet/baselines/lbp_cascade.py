"""The LBP cascade: boosted trees on local binary patterns, over sliding windows."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from roaddet.baselines.cascade_stages import CascadeFitter
from roaddet.baselines.contract import Baseline, Fitted
from roaddet.config.trainer import resolved
from roaddet.core.console import counted, log
from roaddet.core.framing import Framing
from roaddet.core.labelled import LabelledBoxes, Record
from roaddet.core.metadata import ModelMetadata
from roaddet.core.parallel import map_ahead
from roaddet.core.progress import ProgressBar
from roaddet.core.resizing import fit_scale
from roaddet.data.images.pixels import PixelStore
from roaddet.data.splits.seeded import subsample
from roaddet.engine.task_runner import estimate_prediction_seconds
from roaddet.inference.predictor import detector_input
from roaddet.inference.runtimes.torch_runtime import TorchRuntime
from roaddet.models.detection.cascade import pattern_codes

_MOST_CASCADE_IMAGES = 5000
_GROWTH_OF_STAGES = 1.5  # in the time that each takes


class CascadeBaseline(Baseline):
    def fit_and_predict(self) -> Fitted:
        job = self.job
        settings, size = job.settings, resolved(job.settings.model.image_size)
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
        targets = [
            LabelledBoxes(r.boxes * fit_scale(r.width, r.height, size), r.labels, r.classes) for r in records
        ]
        fitter, minutes = CascadeFitter(metadata, codes, targets, settings.seed), settings.trainer.minutes
        stage_count = min(settings.model.stages, settings.trainer.epochs or settings.model.stages)
        for number in range(1, stage_count + 1):
            began = time.monotonic()
            with ProgressBar(f"Stage {number}: looking for false positives", None) as bar:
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
        return Fitted(model, job.task.predict_records(TorchRuntime(model), job.val.records), notes)


def _read_patterns(
    records: Sequence[Record],
    metadata: ModelMetadata,
    restorations: Mapping[str, Callable[[np.ndarray], np.ndarray]],
) -> list[np.ndarray]:
    restored = PixelStore(records, Framing.of(metadata), restorations=restorations)

    def read(index: int) -> np.ndarray:
        record = records[index]
        assert record.path is not None
        image = restored[index] if record.name in restorations else record.path
        return pattern_codes(detector_input(image, metadata))

    codes = []
    with ProgressBar("Reading images", len(records)) as bar:
        for each in map_ahead(read, range(len(records))):
            codes.append(each)
            bar.advance()
    return codes
