"""The vote: classifiers that are trained separately, and whose probabilities are combined."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from roaddet.baselines.contract import Baseline, Fitted
from roaddet.baselines.folds import Folds, stratified_folds
from roaddet.config.compose import validated
from roaddet.config.train import ModelSettings, TrainSettings
from roaddet.config.trainer import resolved
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.engine.lifecycle.run_folder import BEST, MEMBERS, has_other_settings
from roaddet.engine.task import Job
from roaddet.inference.class_predictor import ClassPredictor
from roaddet.inference.runtimes.torch_runtime import TorchRuntime
from roaddet.inference.voting import combine, fit_stacker
from roaddet.models.classification.classifier import Classifier, classifier_metadata
from roaddet.models.classification.ensembles import Vote
from roaddet.models.contract import Model
from roaddet.models.devices import choose_device
from roaddet.models.pretrained import load_pretrained_classifier
from roaddet.models.weights import load_model

_STACKER_FOLDS = 5
_MEMBERS_SHARE_OF_TIME = 0.9


class VoteBaseline(Baseline):
    def __init__(self, job: Job, members: Mapping[str, ModelSettings]) -> None:
        """Plan the members' runs, and try all that can fail before the first of them trains."""
        super().__init__(job, members)
        names, classes = job.settings.model.members, job.train.classes
        self._given = {name: self._load_member(Path(name)) for name in names if name not in members}
        self.member_runs = {
            index: _member_run(job, index, members[name])
            for index, name in enumerate(names)
            if name in members
        }
        for member in (run.model for run in self.member_runs.values()):
            network = Classifier(
                classifier_metadata(str(member.network), classes, resolved(member.image_size), ())
            )
            network.check_input_size()
            load_pretrained_classifier(network, member.pretrained, is_member=True)
        self._folds: Folds = []
        if job.settings.model.combine == "stacker":
            self._folds = stratified_folds(job.val, _STACKER_FOLDS, job.settings.seed, "stacker's validation")

    def fit_and_predict(self) -> Fitted:
        job, model, classes = self.job, self.job.settings.model, self.job.train.classes
        voters = [
            self._given.get(name) or self._load_member(_member_folder(job, index) / BEST)
            for index, name in enumerate(model.members)
        ]
        job.folder.remove_members(but=[run.out for run in self.member_runs.values()])
        probabilities = np.stack([self._predict(voter) for voter in voters])
        notes = [
            "The scores are optimistic if these images chose the members' epochs, or trained one of them."
        ]
        log(notes[0])
        if model.combine == "stacker":
            predictions, stacker = self._fit_stacker(probabilities)
            notes.append(
                f"The stacker learns from these images, so they are scored in {_STACKER_FOLDS} folds."
            )
        else:
            predictions, stacker = combine(probabilities, model.combine), ()
        fields = {"architecture": model.name, "classes": classes, "rule": model.combine, "stacker": stacker}
        members = tuple(voter.metadata for voter in voters)
        metadata = members[0].model_copy(update=fields | {"members": members})
        return Fitted(Vote(metadata, voters), list(predictions.round(6)), notes)

    def _load_member(self, path: Path) -> Model:
        model, classes = load_model(path), self.job.train.classes
        if model.metadata.task != "classification" or isinstance(model, Vote):
            raise UserError(f"model.members: {path} holds a detector or a vote, which cannot vote.")
        if set(model.metadata.classes) != set(classes):
            raise UserError(
                f"{path} knows {', '.join(model.metadata.classes)}, and the data has {', '.join(classes)}."
            )
        return model.place_on(choose_device(self.job.settings.trainer.device))

    def _predict(self, member: Model) -> np.ndarray:
        """Return a member's probabilities for the validation images, in the data's order of classes."""
        order = [member.metadata.classes.index(name) for name in self.job.train.classes]
        return np.stack(ClassPredictor(TorchRuntime(member)).predict_records(self.job.val.records))[:, order]

    def _fit_stacker(self, probabilities: np.ndarray) -> tuple[np.ndarray, tuple[tuple[float, ...], ...]]:
        """Return out-of-fold predictions, and the weights of a stacker fitted on all validation images."""
        # On their training images the members are all nearly right, so the stacker learns from these.
        labels = np.concatenate([patch.labels for patch in self.job.val.records])
        predictions = np.zeros(probabilities.shape[1:])
        for rows, held_out in self._folds:
            stacker = fit_stacker(probabilities[:, rows], labels[rows])
            predictions[held_out] = combine(probabilities[:, held_out], "stacker", stacker)
        return predictions, tuple(map(tuple, fit_stacker(probabilities, labels)))


def _member_folder(job: Job, index: int) -> Path:
    return job.folder.path / MEMBERS / f"{index + 1}-{job.settings.model.members[index]}"


def _member_run(job: Job, index: int, member: ModelSettings) -> TrainSettings:
    """Return the vote's settings with a member's model, in a subfolder. Members share `trainer.minutes`."""
    vote, values = job.settings, job.settings.model_dump()
    values["model"] = member.model_dump() | {
        "image_size": tuple(map(min, resolved(member.image_size), resolved(vote.model.image_size))),
        "pretrained": "none" if vote.model.pretrained == "none" else member.pretrained,
        "segmentation": vote.model.segmentation,
    }
    if minutes := vote.length[1]:
        runs = sum(not each.endswith(".pt") for each in vote.model.members)
        values["trainer"]["minutes"] = _MEMBERS_SHARE_OF_TIME * minutes / runs
    out = _member_folder(job, index)
    run = validated(values | {"out": out, "resume": None, "seed": (vote.seed + index) % 2**32}, TrainSettings)
    return run.model_copy(update={"overwrite": vote.overwrite or has_other_settings(out, run)})
