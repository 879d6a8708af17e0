"""Fitting a `stack` and a `vote`."""

import json
import math
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from roaddet.config.compose import CONF, load_settings, validated
from roaddet.config.train import ModelSettings, TrainSettings
from roaddet.core.cache import cache_file, keep_newest
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.files import atomic_write
from roaddet.core.labelled import Record
from roaddet.core.metadata import Combine
from roaddet.core.parallel import map_ahead
from roaddet.core.progress import ProgressBar
from roaddet.core.resources import usable_cores
from roaddet.data import balance
from roaddet.engine.job import Job
from roaddet.engine.run_folder import MEMBERS, has_other_settings
from roaddet.inference.class_predictor import ClassPredictor, classifier_input
from roaddet.inference.runtimes.torch_runtime import TorchRuntime
from roaddet.inference.voting import combine, fit_stacker
from roaddet.models.classification.classifier import Classifier, classifier_metadata
from roaddet.models.classification.ensembles import Stack, Vote
from roaddet.models.classification.trees import new_estimator
from roaddet.models.contract import Model
from roaddet.models.devices import choose_device
from roaddet.models.pretrained import load_pretrained_classifier
from roaddet.models.weights import load_model
from roaddet.tasks.classification.patches import patch_groups

_FEATURE_SETS_KEPT = 8
_STACKER_FOLDS = 5
_MEMBERS_SHARE_OF_TIME = 0.9
_FEATURES_SHARE_OF_TIME = 0.7  # the rest is for the trees and the report

_Folds = list[tuple[np.ndarray, np.ndarray]]  # the rows to learn from, and those held out


@dataclass(frozen=True)
class Fitted:
    model: Model
    answers: Sequence[Any]  # for the validation images
    figures: dict[str, Any] = field(default_factory=dict)  # for metrics.json
    notes: Sequence[str] = ()


def fit_stack(job: Job) -> Fitted:
    settings, classes = job.settings.model, job.train.classes
    networks = [_member_settings(name).network or name for name in settings.members]
    members = [classifier_metadata(n, classes, settings.image_size, settings.segmentation) for n in networks]
    torch.manual_seed(job.settings.seed)
    stack = Stack(
        members[0].model_copy(
            update={"architecture": "stack", "members": tuple(members), "rule": settings.learner}
        )
    )
    for member in stack.members:
        member.check_input_size()  # type: ignore[operator]
        load_pretrained_classifier(member, settings.pretrained, is_member=True)  # type: ignore[arg-type]
    stack.eval().place_on(choose_device(job.settings.trainer.device))
    val = _features(stack, job.val.records)
    job, train = _training_features(job, stack)
    labels = np.concatenate([patch.labels for patch in job.train.records])

    def fitted_on(rows: np.ndarray) -> Any:
        patches, how, weights = [job.train.records[row] for row in rows], job.settings.data.balance, None
        if how == "oversample":
            rows = rows[balance.resampled(patches, how, job.settings.seed)]
        elif how == "weights":
            weights = balance.inverse_frequencies(patches)[labels[rows]]
        estimator = new_estimator(settings.learner, settings.trees, job.settings.seed, usable_cores())
        return estimator.fit(train[rows], labels[rows], sample_weight=weights)

    figures, notes = {}, []
    if settings.folds:
        folds = _folds(labels, patch_groups(job.train), settings.folds, job.settings.seed, "The training")
        errors = sum(int((fitted_on(own).predict(train[held]) != labels[held]).sum()) for own, held in folds)
        figures["cross_validation"] = {"folds": settings.folds, "images": len(labels), "errors": errors}
        notes.append(
            f"In {settings.folds} folds of the {len(labels):,} training images, it made {errors:,} errors."
        )
        log(notes[0])
    stack.cpu().trees.load_estimator(fitted_on(np.arange(len(labels))))
    return Fitted(
        stack, list(stack.decode((torch.from_numpy(val),))[0].double().numpy().round(6)), figures, notes
    )


def fit_vote(job: Job, train_member: Callable[[TrainSettings], Any]) -> Fitted:
    settings, classes = job.settings.model, job.train.classes
    device = choose_device(job.settings.trainer.device)
    given = {
        name: _voter(Path(name), classes).place_on(device)
        for name in settings.members
        if name.endswith(".pt")
    }
    # All that can fail is tried before the first member trains.
    runs = {n: _member_run(job, n) for n, name in enumerate(settings.members) if name not in given}
    for member in (run.model for run in runs.values()):
        network = Classifier(classifier_metadata(str(member.network), classes, member.image_size, ()))
        network.check_input_size()
        load_pretrained_classifier(network, member.pretrained, is_member=True)
    truths = np.concatenate([patch.labels for patch in job.val.records])
    folds = []
    if settings.combine == "stacker":
        folds = _folds(
            truths, patch_groups(job.val), _STACKER_FOLDS, job.settings.seed, "The stacker's validation"
        )

    voters = []
    for number, name in enumerate(settings.members):
        if name not in given:
            log(f"\nMember {number + 1} of {len(settings.members)}: {name}")
        voters.append(given.get(name) or _voter(train_member(runs[number]).weights, classes).place_on(device))
    job.folder.remove_members(but=[run.out for run in runs.values()])
    member_probabilities = []
    for voter in voters:
        order = [voter.metadata.classes.index(name) for name in classes]
        member_probabilities.append(
            np.stack(ClassPredictor(TorchRuntime(voter)).predict_records(job.val.records))[:, order]
        )
    answers, stacker, notes = _combined(np.stack(member_probabilities), settings.combine, truths, folds)
    log(notes[0])
    fields = {"architecture": "vote", "classes": classes, "rule": settings.combine, "stacker": stacker}
    metadata = voters[0].metadata.model_copy(update=fields | {"members": tuple(v.metadata for v in voters)})
    return Fitted(Vote(metadata, voters), list(answers.round(6)), notes=notes)


def _combined(
    member_probabilities: np.ndarray, rule: Combine, truths: np.ndarray, folds: _Folds
) -> tuple[np.ndarray, Any, list[str]]:
    notes = ["The scores are optimistic if these images chose the members' epochs, or trained one of them."]
    if rule != "stacker":
        return combine(member_probabilities, rule), (), notes
    # On their training images the members are all nearly right, so the stacker learns from these.
    answers = np.zeros(member_probabilities.shape[1:])
    for own, held in folds:
        answers[held] = combine(
            member_probabilities[:, held], rule, fit_stacker(member_probabilities[:, own], truths[own])
        )
    notes.append(f"The stacker learns from these images, so they are scored in {_STACKER_FOLDS} folds.")
    return answers, tuple(map(tuple, fit_stacker(member_probabilities, truths))), notes


def _folds(labels: np.ndarray, groups: np.ndarray, count: int, seed: int, part: str) -> _Folds:
    from sklearn.model_selection import StratifiedGroupKFold

    if np.count_nonzero(np.bincount(labels) >= count) < 2 or len(set(groups.tolist())) < count:
        raise UserError(f"{part} images are too few for {count} folds: two classes need {count} each.")
    with warnings.catch_warnings(action="ignore"):  # of a rare class
        return list(
            StratifiedGroupKFold(count, shuffle=True, random_state=seed).split(labels, labels, groups)
        )


def _voter(path: Path, classes: tuple[str, ...]) -> Model:
    model = load_model(path)
    if model.metadata.task != "classification" or isinstance(model, Vote):
        raise UserError(f"model.members: {path} holds a detector or a vote, which cannot vote.")
    if set(model.metadata.classes) != set(classes):
        raise UserError(
            f"{path} knows {', '.join(model.metadata.classes)}, and the data has {', '.join(classes)}."
        )
    return model


def _member_settings(name: str) -> ModelSettings:
    """Those of `model=NAME`, or for a name from timm."""
    is_ours = name in (file.stem for file in (CONF / "model").glob("[!_]*.yaml"))
    keys = [f"model={name}"] if is_ours else ["model=timm", "model.network=unset"]
    settings = load_settings("train", TrainSettings, keys).model
    if settings.task != "classification" or settings.family.is_fitted:
        raise UserError(f"model.members: {name} is not a network that classifies.")
    return settings if is_ours else settings.model_copy(update={"network": name})


def _member_run(job: Job, number: int) -> TrainSettings:
    """The vote's own settings, with that model, in a subfolder. The members share `trainer.minutes`."""
    vote, name = job.settings, job.settings.model.members[number]
    member, values = _member_settings(name), vote.model_dump()
    values["model"] = member.model_dump() | {
        "image_size": tuple(map(min, member.image_size, vote.model.image_size)),
        "pretrained": "none" if vote.model.pretrained == "none" else member.pretrained,
        "segmentation": vote.model.segmentation,
    }
    if minutes := vote.length[1]:
        runs = sum(not each.endswith(".pt") for each in vote.model.members)
        values["trainer"]["minutes"] = _MEMBERS_SHARE_OF_TIME * minutes / runs
    out = job.folder.path / MEMBERS / f"{number + 1}-{name}"
    run = validated(
        values | {"out": out, "resume": None, "seed": (vote.seed + number) % 2**32}, TrainSettings
    )
    return run.model_copy(update={"overwrite": vote.overwrite or has_other_settings(out, run)})


def _training_features(job: Job, stack: Stack) -> tuple[Job, np.ndarray]:
    """Return the job with as many training images as `trainer.minutes` allows, and their features."""
    patches, minutes = job.train.records, job.settings.trainer.minutes
    if not minutes:
        return job, _features(stack, patches)
    # In this order, any first part has each class, in about its share.
    labels, places = np.concatenate([patch.labels for patch in patches]), np.zeros(len(patches))
    for label, count in enumerate(np.bincount(labels)):
        places[labels == label] = np.random.default_rng(job.settings.seed).permutation(count) / max(count, 1)
    patches = [patches[row] for row in np.argsort(places, kind="stable")]
    features = _features(stack, patches, job.started + 60 * minutes * _FEATURES_SHARE_OF_TIME)
    if len(features) < len(patches):
        log(f"trainer.minutes={minutes:g} allows {len(features):,} of the {len(patches):,} training images.")
    return replace(job, train=job.train.with_records(patches[: len(features)])), features


def _features(stack: Stack, patches: Sequence[Record], deadline: float = math.inf) -> np.ndarray:
    """Return the features of the patches that `deadline` allows. A whole set is kept in the cache."""
    stamps = [(str(p.path), p.path.stat().st_ctime_ns, p.boxes.tolist()) for p in patches if p.path]
    weights = sum(float(parameter.detach().double().sum()) for parameter in stack.parameters())
    described = [member.model_dump(exclude={"classes"}) for member in stack.metadata.members]
    file = cache_file("features", json.dumps([described, weights, stamps]), ".npy")
    with suppress(OSError, ValueError, EOFError):
        return np.load(file)
    inputs, rows = map_ahead(lambda patch: classifier_input(patch, stack.metadata), patches), []
    with ProgressBar("Computing features", len(patches)) as bar, torch.inference_mode():
        while batch := list(islice(inputs, TorchRuntime(stack).batch_size)):
            rows.append(stack.features(torch.from_numpy(np.stack(batch)).to(stack.device)).cpu().numpy())
            for _ in batch:
                bar.advance()
            if time.monotonic() > deadline and len(stack.metadata.classes) <= sum(map(len, rows)) < len(
                patches
            ):
                return np.concatenate(rows)
    with suppress(OSError, UserError):
        with atomic_write(file, binary=True) as opened:
            np.save(opened, np.concatenate(rows))
        keep_newest(file, _FEATURE_SETS_KEPT)
    return np.concatenate(rows)
