import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.helpers import ROOT


def test_the_images_pin_every_dependency_within_its_range():
    lines = [line for path in ROOT.glob("docker/*.txt") for line in path.read_text().splitlines()]
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    needs = map(
        Requirement, project["dependencies"] + [*extras["cluster"], *extras["export"], *extras["survey"]]
    )
    assert [str(n) for n in needs if pins.get(canonicalize_name(n.name), "0") not in n.specifier] == []
