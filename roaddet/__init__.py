"""Train, score and deploy road-damage detectors.

>>> import roaddet
>>> run = roaddet.train(data="demo")
>>> roaddet.load(run.weights).predict("road.jpg")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from roaddet.core.threads import limit_spinning

if TYPE_CHECKING:
    from roaddet.commands.anchors import anchors
    from roaddet.commands.audit import audit
    from roaddet.commands.compare import compare
    from roaddet.commands.convert import convert
    from roaddet.commands.download import download
    from roaddet.commands.evaluate import evaluate
    from roaddet.commands.export import export
    from roaddet.commands.load import load
    from roaddet.commands.predict import predict
    from roaddet.commands.survey import survey
    from roaddet.commands.sweep import sweep
    from roaddet.commands.train import train
    from roaddet.core.errors import UserError
    from roaddet.core.labelled import Detections

__all__ = [
    "Detections",
    "UserError",
    "anchors",
    "audit",
    "compare",
    "convert",
    "download",
    "evaluate",
    "export",
    "load",
    "predict",
    "survey",
    "sweep",
    "train",
]

_TYPE_MODULES = {"Detections": "core.labelled", "UserError": "core.errors"}


def __getattr__(name: str) -> Any:
    # On first use, so that `roaddet --help` imports nothing heavy.
    if name not in __all__:
        raise AttributeError(f"module 'roaddet' has no attribute {name!r}")
    if name not in ("load", *_TYPE_MODULES):  # which are guests in another program
        limit_spinning()
    return getattr(import_module(f"roaddet.{_TYPE_MODULES.get(name, f'commands.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
