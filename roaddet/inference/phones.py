"""ONNX Runtime's own check of whether a graph suits the accelerators of phones."""

import io
import logging
import re
from pathlib import Path

from roaddet.core import extras

_VERDICT = re.compile(r"Model should perform well with (.+?) (?:as is|if modified.*): (\w+)")


def phone_usability(path: Path) -> tuple[dict[str, str], str]:
    """YES, MAYBE or NO for each accelerator, with a fixed batch size, and the checker's whole account."""
    extras.require("export", "The check for phones", "onnxruntime")
    from onnxruntime.tools.mobile_helpers.usability_checker import analyze_model

    logger = logging.Logger("usability", logging.INFO)
    logger.addHandler(logging.StreamHandler(account := io.StringIO()))
    analyze_model(path, logger=logger)
    return dict(_VERDICT.findall(account.getvalue())), account.getvalue().replace(str(path), path.name)
