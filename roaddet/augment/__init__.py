"""Image-and-box operations, and the policies built of them."""

import os

# albumentations asks PyPI for its latest version when imported, unless this is set.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
