"""Times and schedules in the reader's language."""


def worded(value: str, format: str) -> str:
    """A card's field, as `tools.Field` describes its formats."""
    return value
