"""The stack: decision trees on the features of frozen networks."""

import json
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import torch

from roaddet.baselines.contract import Baseline, Fitted
from roaddet.baselines.folds import stratified_folds
from roaddet.config.trainer import resolved
from roaddet.core.cache import cache_file, keep_newest
from roaddet.core.console import log
from roaddet.core.errors import UserError
from roaddet.core.files import atomic_write
from roaddet.core.labelled import Record
from roaddet.core.parallel import map_ahead
from roaddet.core.progress import ProgressBar
from roaddet.core.resources import usable_cores
from roaddet.data import balance
from roaddet.data.dataset import Dataset
from roaddet.engine.task import Job
from roaddet.inference.class_predictor import classifier_input
from roaddet.inference.runtimes.torch_runtime import TorchRuntime
from roaddet.models.classification.classifier import classifier_metadata
from roaddet.models.classification.ensembles import Stack
from roaddet.models.classification.trees import new_estimator
from roaddet.models.devices import choose_device
from roaddet.models.pretrained import load_pretrained_classifier

_FEATURE_SETS_KEPT = 8
_FEATURES_SHARE_OF_TIME = 0.7  # the rest is for the trees and the report


class StackBaseline(Baseline):
    def fit_and_predict(self) -> Fitted:
        stack, settings, model = self._build_stack(), self.job.settings, self.job.settings.model
        val_features = _features(stack, self.job.val.records)
        train, features = _training_features(self.job, stack)
        labels = np.concatenate([patch.labels for patch in train.records])

        def fitted_on(rows: np.ndarray) -> Any:
            patches, weights = [train.records[row] for row in rows], None
            if settings.data.balance == "oversample":
                rows = rows[balance.resampled(patches, "oversample", settings.seed)]
            elif settings.data.balance == "weights":
                weights = balance.inverse_frequencies(patches)[labels[rows]]
            estimator = new_estimator(model.learner, model.trees, settings.seed, usable_cores())
            return estimator.fit(features[rows], labels[rows], sample_weight=weights)

        extra_metrics, notes = {}, []
        if count := model.folds:
            errors = sum(
                int((fitted_on(rows).predict(features[held_out]) != labels[held_out]).sum())
                for rows, held_out in stratified_folds(train, count, settings.seed, "training")
            )
            extra_metrics["cross_validation"] = {"folds": count, "images": len(labels), "errors": errors}
            notes.append(
                f"In {count} folds of the {len(labels):,} training images, it made {errors:,} errors."
            )
            log(notes[0])
        stack.cpu().trees.load_estimator(fitted_on(np.arange(len(labels))))
        (probabilities,) = stack.decode((torch.from_numpy(val_features),))
        return Fitted(stack, list(probabilities.double().numpy().round(6)), notes, extra_metrics)

    def _build_stack(self) -> Stack:
        """Return a stack of pretrained networks, as yet without trees."""
        settings, model = self.job.settings, self.job.settings.model
        networks = {name: str(member.network) for name, member in self.members.items()}
        members = tuple(
            classifier_metadata(
                networks.get(name, name),
                self.job.train.classes,
                resolved(model.image_size),
                model.segmentation,
            )
            for name in model.members
        )
        fields = {"architecture": model.name, "members": members, "rule": model.learner}
        torch.manual_seed(settings.seed)
        stack = Stack(members[0].model_copy(update=fields))
        for member in stack.members:
            member.check_input_size()  # type: ignore[operator]
            load_pretrained_classifier(member, model.pretrained, is_member=True)  # type: ignore[arg-type]
        return stack.eval().place_on(choose_device(settings.trainer.device))


def _training_features(job: Job, stack: Stack) -> tuple[Dataset, np.ndarray]:
    """Return as many training images as `trainer.minutes` allows, and their features."""
    patches, minutes = job.train.records, job.settings.trainer.minutes
    if not minutes:
        return job.train, _features(stack, patches)
    # In this order, any prefix has each class, in about its share.
    labels, places = np.concatenate([patch.labels for patch in patches]), np.zeros(len(patches))
    for label, count in enumerate(np.bincount(labels)):
        places[labels == label] = np.random.default_rng(job.settings.seed).permutation(count) / max(count, 1)
    patches = [patches[row] for row in np.argsort(places, kind="stable").tolist()]
    features = _features(stack, patches, job.started + 60 * minutes * _FEATURES_SHARE_OF_TIME)
    if len(features) < len(patches):
        log(f"trainer.minutes={minutes:g} allows {len(features):,} of the {len(patches):,} training images.")
    return job.train.with_records(patches[: len(features)]), features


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
            done = sum(map(len, rows))
            if time.monotonic() > deadline and len(stack.metadata.classes) <= done < len(patches):
                return np.concatenate(rows)
    with suppress(OSError, UserError):
        with atomic_write(file, binary=True) as opened:
            np.save(opened, np.concatenate(rows))
        keep_newest(file, _FEATURE_SETS_KEPT)
    return np.concatenate(rows)
