import pytest

from benchmarks.__main__ import SUITES, write_table
from tests.helpers import ROOT, write


@pytest.mark.parametrize("before", ["", "| old |\n"])
def test_a_table_replaces_its_own_lines_and_no_others(tmp_path, before):
    rest = "<!-- end -->\ntext\n<!-- cpu b -->\n| b |\n<!-- end -->\n"
    page = write(tmp_path / "page.md", f"<!-- cpu a -->\n{before}{rest}")
    write_table(page, "cpu", "a", r"| \1 |")
    assert page.read_text() == f"<!-- cpu a -->\n| \\1 |\n{rest}"


def test_the_docs_have_a_place_for_every_suite():
    page = (ROOT / "docs/benchmarks.md").read_text()
    assert {page.count(f"<!-- {device} {name} -->\n") for device in SUITES for name in SUITES[device]} == {1}
