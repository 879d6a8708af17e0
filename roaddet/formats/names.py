"""Class names in label files."""


def class_name(value: object) -> str:
    """Return a name with plain single spaces, so that names which look alike are one class."""
    if name := "" if value is None else " ".join(str(value).split()):
        return name
    raise ValueError("a class name is missing or empty")
