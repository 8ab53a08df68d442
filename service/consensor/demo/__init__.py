"""`consensor demo`: real models label handwritten digits through the real worker and agents."""

from pathlib import Path
from typing import Final

SETTINGS_FILE: Final = Path(__file__).with_name("digits.toml")
