"""Networks, anchors, losses and the weights file."""

import os

# The hub client reads this when timm imports it.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
