"""ONNX Runtime's own check of whether a graph suits the accelerators of phones."""

import io
import logging
import re
import tempfile
from pathlib import Path

import onnx
from onnxruntime.tools.mobile_helpers.usability_checker import analyze_model
from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed

_VERDICT = re.compile(r"Model should perform well with (.+?) as is: (\w+)")


def phone_usability(path: Path) -> tuple[dict[str, str], str]:
    """Return YES, MAYBE or NO for each accelerator, with a batch of one, and the checker's log."""
    graph = onnx.load(path)
    make_dim_param_fixed(graph.graph, "batch", 1)  # accelerators take fixed shapes only
    logger = logging.Logger("usability", logging.INFO)
    logger.addHandler(logging.StreamHandler(output := io.StringIO()))
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(graph, fixed := Path(scratch, path.name))
        analyze_model(fixed, logger=logger)
    return dict(_VERDICT.findall(output.getvalue())), output.getvalue().replace(str(fixed), path.name)
