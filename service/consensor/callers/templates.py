"""Putting an instance's data into a request, and finding a value in a reply.

A template is filled in one pass, so braces in the data are never read as a placeholder.
"""

import re
from collections.abc import Mapping
from typing import Any, Final

import msgspec

from consensor.callers.base import CallError

ABSENT: Final = object()

_PLACEHOLDER: Final = re.compile(r"\{(classes|data(?:\.[^.{}\"]+)*)\}")


def find(document: Any, path: str) -> Any:
    """The value at a path of keys and indices, or `ABSENT`.

    >>> find({"results": [{"name": "cat"}]}, "results.0.name"), find("cat", "")
    ('cat', 'cat')
    """
    for key in path.split(".") if path else ():
        if isinstance(document, list) and key.isdecimal() and int(key) < len(document):
            document = document[int(key)]
        elif isinstance(document, dict) and key in document:
            document = document[key]
        else:
            return ABSENT
    return document


def fill_text(template: str, values: Mapping[str, Any]) -> str:
    """Strings go in as they are, and other values as JSON.

    >>> fill_text('Is {data.text} {"a": 1}?', {"data": {"text": "{data}"}})
    'Is {data} {"a": 1}?'
    """

    def spelled(placeholder: re.Match[str]) -> str:
        value = _value(placeholder[1], values)
        return value if isinstance(value, str) else msgspec.json.encode(value).decode()

    return _PLACEHOLDER.sub(spelled, template)


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """Fill every string in JSON. One that is only a placeholder takes the value's own type.

    >>> fill({"rows": ["{data}"], "note": "of {data.0}"}, {"data": [1, 2]})
    {'rows': [[1, 2]], 'note': 'of 1'}
    """
    if isinstance(template, dict):
        return {key: fill(each, values) for key, each in template.items()}
    if isinstance(template, list):
        return [fill(each, values) for each in template]
    if not isinstance(template, str):
        return template
    whole = _PLACEHOLDER.fullmatch(template)
    return _value(whole[1], values) if whole else fill_text(template, values)


def _value(path: str, values: Mapping[str, Any]) -> Any:
    if (value := find(values, path)) is ABSENT:
        raise CallError(f"the instance has no {path}", cost=0)
    return value
