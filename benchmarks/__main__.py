"""Measure roaddet beside its peers, and write each table into the docs."""

import argparse
import importlib
import os
import re
import tempfile
from pathlib import Path

from benchmarks.harness import ROOT, Bench
from roaddet.core.files import read_text, write_text
from roaddet.models.devices import choose_device

SUITES = {
    "cpu": (
        "commands",
        "scoring",
        "data",
        "models",
        "prediction",
        "training",
        "compilation",
        "scaling",
        "contention",
        "road_region",
        "windscreen",
        "accuracy",
        "baselines",
        "classifiers",
        "survey",
        "survey_speed",
    ),
    "cuda": ("training", "activations", "models", "prediction", "compilation"),
}


def main() -> None:
    device = choose_device("auto").type
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES[device])}; all by default")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("ROADDET_TEST_DATA"), help="with china/ and labels/"
    )
    parser.add_argument("--page", type=Path, default=ROOT / "docs/benchmarks.md", help="to write into")
    parser.add_argument(
        "--ultralytics", type=Path, default=ROOT / ".venv-ultralytics", help="its environment"
    )
    options = parser.parse_args()
    suites, python = options.suites or SUITES[device], options.ultralytics.absolute() / "bin/python"
    if unknown := set(suites).difference(SUITES[device]):
        parser.error(f"on {device} there is no suite {', '.join(unknown)}")
    if options.data is None or not (options.data / "china").is_dir():
        parser.error("give --data or ROADDET_TEST_DATA, a folder with china/ and labels/")
    if {"road_region", "windscreen"}.intersection(suites) and not (options.data / "czech").is_dir():
        parser.error(f"road_region and windscreen need {options.data / 'czech'}. Name the other suites")
    if device == "cpu" and {"accuracy", "prediction", "windscreen"} & set(suites) and not python.exists():
        parser.error(f"{python} does not exist. `make benchmark` installs Ultralytics there")

    for suite in suites:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(options.data.absolute(), Path(scratch), device, python)
            table = importlib.import_module(f"benchmarks.{suite}").measure(bench)
        write_table(options.page, device, suite, str(table))
    print(f"Wrote {options.page}")


def write_table(page: Path, device: str, suite: str, table: str) -> None:
    """Replace the suite's table, or add a section for it if the page has none."""
    text = read_text(page)
    if not _table_of(device, suite).search(text):
        text += f"\n### {suite.capitalize()}\n\n<!-- {device} {suite} -->\n<!-- end -->\n"
    write_text(page, _table_of(device, suite).sub(lambda _: table + "\n", text, count=1))


def _table_of(device: str, suite: str) -> re.Pattern[str]:
    return re.compile(f"(?<=<!-- {device} {suite} -->\n).*?(?=<!-- end -->)", re.DOTALL)


if __name__ == "__main__":
    main()
