import re

from tests.helpers import ROOT


def test_the_architecture_page_quotes_code_that_exists():
    def squeezed(text):
        return re.sub(r"\s", "", text)

    files = [*(ROOT / "tests/extending").glob("*.py"), *(ROOT / "roaddet/config").glob("*.py")]
    code = squeezed("".join(file.read_text() for file in files))
    quotes = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
    assert len(quotes) == 7
    assert [quote for quote in quotes if squeezed(quote) not in code] == []
