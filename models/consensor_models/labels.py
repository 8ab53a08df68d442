"""When two ids or labels are the same."""

import unicodedata
from collections.abc import Iterable

Label = str | bool | int | float


def as_text(value: Label) -> str:
    """Spell a JSON scalar so that equal ids and labels are equal strings.

    >>> as_text(7), as_text(7.0), as_text("7"), as_text(True)
    ('7', '7', '7', 'true')
    """
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def folded(label: Label) -> str:
    """The form in which a label is matched to a class: no case, no outer spaces.

    >>> folded(" Spam "), folded("1.0") == folded(1), folded(True) == folded(1)
    ('spam', True, False)
    >>> folded("Caf\u00e9") == folded("cafe\u0301")
    True
    """
    text = unicodedata.normalize("NFC", as_text(label).strip().casefold())
    whole, point, zeros = text.partition(".")
    is_whole_number = point and whole.removeprefix("-").isdigit() and not zeros.strip("0")
    return whole if is_whole_number else text


def positions(classes: Iterable[Label]) -> dict[str, int]:
    """Each class's index, by its folded name."""
    return {folded(label): index for index, label in enumerate(classes)}
