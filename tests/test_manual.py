"""The manual's examples are true."""

import doctest
import re
import tomllib
from pathlib import Path

import pytest

from consensor.settings import settings_from

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "pycon")], ids=name)
def test_python_sessions(page):
    result = doctest.testfile(str(page), module_relative=False)
    assert (result.failed, result.attempted > 0) == (0, True)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=name)
def test_settings_are_valid(page):
    """A fragment is completed with a name, classes and a classifier."""
    for text in blocks(page, "toml"):
        document = tomllib.loads(text)
        rest = {"name": "example", "classifiers": {"a": {}, "b": {}}}
        if "concepts" not in document:
            rest["classes"] = ["negative", "positive"]
        if page.name == "replay.md":  # There it counts instances.
            assert type(document.pop("feedback_window")) is int
        if sasl := document.get("kafka", {}).get("sasl"):
            secrets = {"username": "password", "client_id": "client_secret"}
            sasl |= {
                secret: "from the environment" for key, secret in secrets.items() if key in sasl
            }
        assert settings_from(rest | document).name


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{path}#{anchor}"
