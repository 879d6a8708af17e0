"""The training and validation sets that a run's settings describe."""

from pathlib import Path

from roaddet.core.console import say
from roaddet.core.errors import UserError
from roaddet.data import splits
from roaddet.data.dataset import Dataset
from roaddet.data.presets import PRESETS
from roaddet.workflows.reading import read_and_tell, require_boxes
from roaddet.workflows.run_folder import DEMO_DATA
from roaddet.workflows.settings import DataSettings


def load_training_data(settings: DataSettings, run_folder: Path) -> tuple[Dataset, Dataset]:
    train_path, val_path, classes = settings.train, settings.val, settings.classes
    if train_path is None and settings.name == "demo":
        from roaddet.data.synthetic.demo import write_demo_data

        say(f"Synthetic road scenes go to {run_folder / DEMO_DATA}")
        write_demo_data(run_folder / DEMO_DATA, settings.scenes, settings.seed)
        train_path, val_path = run_folder / DEMO_DATA / "train", val_path or run_folder / DEMO_DATA / "val"
    elif train_path is None:
        preset = PRESETS[settings.name]
        train_path, classes = preset.locate(settings.root), classes or preset.classes

    train = require_boxes(read_and_tell(train_path, classes, "data.train", need_pictures=True), "data.train")
    if val_path is None:
        train, val = splits.split(train, settings.val_fraction, settings.seed)
    else:
        val = read_and_tell(val_path, classes, "data.val", need_pictures=True, default=train.classes)
        train = _without_validation_images(train, require_boxes(val, "data.val"))
    if settings.fraction < 1:
        train = splits.subsample(train, settings.fraction, settings.seed)
    box_counts = train.box_counts()
    if not box_counts:
        raise UserError("No box is left to train on. Raise data.fraction, or check data.val.")
    say(f"Training on {train.summary()}\nValidating on {val.summary()}")
    if lost := [name for name in val.box_counts() if name not in box_counts]:
        say(f"No training image has {', '.join(lost)}, so the model cannot learn it.")
    return train, val


def _without_validation_images(train: Dataset, val: Dataset) -> Dataset:
    rest = splits.without_images_of(train, val)
    if not rest.records:
        say("Every training image is in data.val too, so the scores say nothing about new images.")
        return train
    if shared := len(train.records) - len(rest.records):
        say(f"data.train: images left out, since they are in data.val: {shared:,}")
    return rest
