"""What a test does when a program that it needs is not installed."""

import os
import shutil

import pytest


def unavailable(reason):
    """Skip the test, but fail it in CI, which installs everything."""
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(f"{reason}, and CI allows no such skip", pytrace=False)
    pytest.skip(reason)


def require(program):
    """The path of a program that the test cannot do without."""
    return shutil.which(program) or unavailable(f"{program} is not installed")
