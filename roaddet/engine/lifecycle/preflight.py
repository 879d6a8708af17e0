"""The commonest mistakes of a training run, caught before anything is written."""

from roaddet.config.train import PRETRAINED_SOURCES, TrainSettings
from roaddet.core.errors import UserError, did_you_mean
from roaddet.data.loading import require_existing
from roaddet.data.presets import PRESETS


def check_paths_and_gpus(settings: TrainSettings) -> None:
    if not settings.resume:
        _check_paths(settings)
    if settings.trainer.device != "cpu" and not settings.model.family.is_fitted:
        from roaddet.models.devices import require_usable_gpus  # late, as it loads torch

        require_usable_gpus(settings.trainer.device, settings.trainer.devices)


def _check_paths(settings: TrainSettings) -> None:
    data = settings.data
    if data.train is None and data.name in PRESETS:
        PRESETS[data.name].locate(data.root)
    require_existing(data.train, "data.train")
    require_existing(data.val, "data.val")
    if (file := settings.model.pretrained_file) and not file.is_file():
        raise UserError(
            f"model.pretrained={file} is not a file, nor one of {', '.join(PRETRAINED_SOURCES)}."
            f"{did_you_mean(file.name, PRETRAINED_SOURCES)}"
        )
