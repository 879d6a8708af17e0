"""The keys that would have no effect, for each command, with the reason and the fix.

Keys about the machine, such as `trainer.workers` and `device`, are not here: they change no result.
"""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, NamedTuple

from roaddet.config.train import TrainSettings
from roaddet.config.trainer import resolved
from roaddet.models.families import COMMON_KEYS, FAMILIES

if TYPE_CHECKING:
    from roaddet.models.classification.classifier import Classifier


class Rule(NamedTuple):
    keys: str  # parted by spaces; * stands for any text
    are_unused: Callable[[Any], object]  # given the command's settings
    reason: str  # completes "KEY does not apply", with the settings as {s}
    depends_on: str = "model model.network model.members"  # a sweep over one of these may have a use for it


def _is_among(key: str, patterns: str) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns.split())


def _task_rule(key: str) -> Rule:
    return Rule(
        key, lambda s: key in s.model.task_spec.foreign_keys, "to a {s.model.task_spec.noun}. Leave it out"
    )


def _trains_no_network(s: TrainSettings) -> bool:
    return _votes_on_files(s) if s.model.family.combines_members else s.model.family.is_fitted


def _votes_on_files(s: TrainSettings) -> bool:
    return s.model.family.combines_members and all(member.endswith(".pt") for member in s.model.members)


def _classifier_lacks(s: TrainSettings, part: Callable[["Classifier"], object]) -> bool:
    """Return whether the network lacks `part`. That waits for torch, so these rules come last."""
    if not s.model.network:
        return False
    from roaddet.models.classification.classifier import Classifier, classifier_metadata

    metadata = classifier_metadata(s.model.network, ("a", "b"), resolved(s.model.image_size), ())
    return not part(Classifier(metadata, drop_path=0.1))


_TO_MODEL = "to {s.model.name}"
_TO_NETWORK = "to {s.model.network}"
_LOOP_KEYS = (
    "optim.* augment.* model.lr_factor model.drop_path model.freeze_* data.rare_class_power "
    "data.undamaged_weight data.default_epochs trainer.*batch* trainer.clip_norm trainer.ema_decay "
    "trainer.patience trainer.val_every"
)

_TRAIN = (
    Rule(_LOOP_KEYS, _trains_no_network, f"{_TO_MODEL}, which is fitted in one go. Leave it out"),
    Rule(
        "trainer.epochs",
        lambda s: "stages" in s.model.family.keys and (s.trainer.epochs or 0) > s.model.stages,
        "beyond model.stages={s.model.stages}, as a cascade's epochs are its stages. Raise that, up to 16",
    ),
    Rule(
        "trainer.epochs",
        lambda s: "members" in s.model.family.keys and _trains_no_network(s) and s.trainer.epochs != 1,
        f"{_TO_MODEL}, which reads each image once. Leave it out",
    ),
    Rule(
        "model.lr_factor model.drop_path model.freeze_* model.label_smoothing",
        lambda s: s.model.family.combines_members,
        "to a vote. Train each member with it, and list their .pt files in model.members",
    ),
    Rule(
        "model.image_size data.balance data.fraction",
        _votes_on_files,
        "to a vote whose members are all trained already. Leave it out",
    ),
    Rule(
        "model.segmentation",
        lambda s: any(member.endswith(".pt") for member in s.model.members),
        "to a vote with trained members, which keep their own. Leave it out",
    ),
    *map(_task_rule, ("augment.quarter_turns", "augment.mosaic", "data.undamaged_weight", "challenge")),
    Rule(
        "model.square_side",
        lambda s: s.model.image_size != "auto",
        "beside a given model.image_size, as it limits only an `auto` one. Give one of them",
        "model model.image_size",
    ),
    Rule(
        "model.anchors.count",
        lambda s: s.model.anchors.ratios != "auto" and len(s.model.anchors.ratios) != s.model.anchors.count,
        "to given ratios. To fit that many, pass model.anchors.ratios=auto",
        "model.anchors.ratios",
    ),
    Rule(
        "model.lr_factor",
        lambda s: s.optim.lr != "auto",
        "beside optim.lr={s.optim.lr}, as it scales only an `auto` rate. Give one of them",
        "optim.lr",
    ),
    Rule(
        "optim.backbone_lr_factor",
        lambda s: s.model.pretrained == "none" and s.optim.backbone_lr_factor != 1,
        "to a backbone with random weights. Set model.pretrained, or leave it out",
        "model model.pretrained data",
    ),
    Rule(
        "optim.warmup_lr",
        lambda s: not s.optim.warmup_epochs,
        "without a warm-up. Set optim.warmup_epochs",
        "optim.warmup_epochs",
    ),
    Rule(
        "augment.box_only",
        lambda s: not s.augment.policy,
        "without a policy. Pass one, such as augment=v1",
        "augment",
    ),
    Rule(
        "trainer.recipe_batch_size trainer.largest_cpu_batch",
        lambda s: s.trainer.batch_size != "auto",
        "beside trainer.batch_size={s.trainer.batch_size}. Give one of them",
        "trainer.batch_size",
    ),
    Rule(
        "data.default_epochs",
        lambda s: s.trainer.epochs or s.trainer.minutes,
        "to a run that has a length. Pass trainer.epochs",
        "trainer.epochs trainer.minutes",
    ),
    Rule(
        "data.val_fraction",
        lambda s: s.data.val or s.data.asks_for_a_split or s.data.is_demo,
        "where data.val, data.fold, data.val_country or data=demo gives the validation images. Leave it out",
        "data data.val data.fold data.val_country",
    ),
    Rule(
        "data.folds",
        lambda s: s.data.fold is None,
        "without data.fold. Pass one, such as data.fold=0, or sweep over all of them",
        "data.fold",
    ),
    Rule(
        "data.root",
        lambda s: not s.data.reads_root,
        "beside data.train or data=demo, as it only holds the RDD presets. Leave it out",
        "data data.train",
    ),
    Rule(
        "data.scenes",
        lambda s: not s.data.is_demo,
        "to your own data or to RDD. To train on fewer images, pass data.fraction",
        "data data.train",
    ),
    Rule(
        "data.rare_class_power",
        lambda s: s.data.balance == "oversample",
        "beside data.balance=oversample, which draws all classes equally often. Give one of them",
        "data.balance",
    ),
    Rule(
        "model.drop_path",
        lambda s: _classifier_lacks(s, lambda model: model.has_stochastic_depth()),
        f"{_TO_NETWORK}, which has no residual branch to drop. Leave it out",
    ),
    Rule(
        "model.freeze_norms",
        lambda s: _classifier_lacks(s, lambda model: model.has_batch_norm()),
        f"{_TO_NETWORK}, which has no batch norm. Leave it out",
    ),
    Rule(
        "model.freeze_stem",
        lambda s: _classifier_lacks(s, lambda model: model.stem()),
        f"{_TO_NETWORK}: among classifiers, only MobileNets and EfficientNets have a stem to freeze",
    ),
)

_RULES = {
    "train": _TRAIN,
    "evaluate": (
        Rule(
            "tta tile combine fit_thresholds half runtime",
            lambda s: s.predictions,
            "to predictions=, which are scored as they are. Pass weights=",
        ),
    ),
    "convert": (
        Rule("fps", lambda s: s.format != "frames", "to format={s.format}. It is for format=frames"),
        Rule(
            "classes rename", lambda s: s.format == "frames", "to frames, which have no labels. Leave it out"
        ),
    ),
    "survey": (
        Rule("replace", lambda s: not s.database, "without database=, where no survey is kept. Leave it out"),
        Rule("gps camera.*", lambda s: s.is_demo, "to the synthetic drive, which has its own. Leave it out"),
    ),
    "download": (
        Rule("mirror", lambda s: s.archive, "beside archive=. Give one of them"),
        Rule("data.root", lambda s: s.out and s.out != s.data.root, "beside out=. Give one of them"),
    ),
}


def why_unused(command: str, settings: Any, key: str, swept: frozenset[str] = frozenset()) -> str | None:
    """Return why `key` has no effect, or None if it has one here or in another job of the sweep."""
    for rule in _RULES.get(command, ()):
        varies = not swept.isdisjoint(["experiment", *rule.depends_on.split()])
        if _is_among(key, rule.keys) and not varies and rule.are_unused(settings):
            return f"{key.removesuffix('.name')} does not apply {rule.reason.format(s=settings)}."
    if key.startswith("model.") and swept.isdisjoint(["experiment", "model"]):
        return _why_family_lacks(settings, key)
    return None


def _why_family_lacks(settings: TrainSettings, key: str) -> str | None:
    name = key.split(".")[1]
    if name in (*COMMON_KEYS, *settings.model.family.keys):
        return None
    others = [f"model={family.names[0]}" for family in FAMILIES if name in family.keys]
    return f"{key} does not apply to {settings.model.name}. It is for {', '.join(others)}."
