"""A text file that lists images, one a line, such as `train.txt`."""

import re


def parse(text: str) -> list[list[str]]:
    """Return the names that each line could mean: all of it, or what precedes a flag, class or label file."""
    lines = filter(None, map(str.strip, re.split("[\r\n]", text)))  # not splitlines, which also breaks names
    return [[name.strip('"') for name in (line, line.rsplit(maxsplit=1)[0])] for line in lines]
