import pytest

from benchmarks.__main__ import write_table
from tests.helpers import write


@pytest.mark.parametrize("before", ["", "| old |\n"])
def test_a_table_replaces_its_own_lines_and_no_others(tmp_path, before):
    rest = "<!-- end -->\ntext\n<!-- cpu b -->\n| b |\n<!-- end -->\n"
    page = write(tmp_path / "page.md", f"<!-- cpu a -->\n{before}{rest}")
    write_table(page, "cpu", "a", r"| \1 |")
    assert page.read_text() == f"<!-- cpu a -->\n| \\1 |\n{rest}"


def test_a_suite_that_the_page_lacks_gets_a_section(tmp_path):
    page = write(tmp_path / "page.md", "text\n")
    write_table(page, "cuda", "models", "| a |")
    assert page.read_text() == "text\n\n### Models\n\n<!-- cuda models -->\n| a |\n<!-- end -->\n"
