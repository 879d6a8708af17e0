import shutil

import pytest

from roaddet.config import compose as config


@pytest.fixture
def conf(tmp_path, monkeypatch):
    """A copy of conf/ that a test may add to."""
    monkeypatch.setattr(config, "CONF", shutil.copytree(config.CONF, tmp_path / "conf"))
    return config.CONF
