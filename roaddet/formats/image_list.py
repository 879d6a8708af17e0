"""A text file that lists images, one a line, such as `train.txt`."""


def parse(text: str) -> list[list[str]]:
    """Return the names that each line could mean: all of it, or what precedes a flag, class or label file."""
    lines = filter(None, map(str.strip, text.splitlines()))
    return [[name.strip('"') for name in (line, line.rsplit(maxsplit=1)[0])] for line in lines]
