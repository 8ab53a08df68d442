"""The settings file: its sections, how it is read, and the plan that follows from it."""

from consensor.settings.loading import load_settings, settings_from
from consensor.settings.pipeline import Settings
from consensor.settings.planning import plan_of

__all__ = ["Settings", "load_settings", "plan_of", "settings_from"]
