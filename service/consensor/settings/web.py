"""Who may see users' data on the worker's port."""

from pydantic import Field, SecretStr

from consensor.settings.base import Section


class WebSettings(Section):
    token: SecretStr | None = Field(default=None, min_length=16)
    """Opens the live page, which off loopback is closed without one. At least 16 characters;
    best set as `CONSENSOR_WEB__TOKEN`."""
