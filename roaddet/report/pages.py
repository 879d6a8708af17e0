"""Self-contained HTML pages. Whatever a template is given stays text."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from roaddet.core.files import write_text
from roaddet.formats.images import jpeg_bytes
from roaddet.metrics.support import rests_on_few

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT, ANALYSIS = "report.html", "analysis.json"

_TEMPLATES = Environment(loader=PackageLoader("roaddet.report"), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.globals["rests_on_few"] = rests_on_few


def write_page(path: Path, template: str, **values: Any) -> None:
    write_text(path, _TEMPLATES.get_template(template).render(values))


def as_image_source(figure: "Figure") -> str:
    """Encode the figure for an <img> tag's `src`."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def as_jpeg_source(image: np.ndarray | bytes) -> str:
    content = image if isinstance(image, bytes) else jpeg_bytes(image)
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
