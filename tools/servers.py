"""The manual's tables of the settings that call model servers."""

from collections.abc import Callable
from functools import partial
from typing import Final

from consensor.settings import variants
from tools.settings import _table

_own_table = partial(_table, leave_out=set(variants.ServerSettings.model_fields))

TABLES: Final[dict[str, Callable[[], str]]] = {
    "server settings": partial(_table, (variants.ServerSettings, "")),
    "http settings": partial(
        _own_table, (variants.HttpSettings, ""), (variants.ReplyFields, "reply.")
    ),
    "open_inference settings": partial(
        _own_table, (variants.OpenInferenceSettings, ""), (variants.TensorSettings, "inputs.NAME.")
    ),
    "openai settings": partial(_own_table, (variants.OpenAISettings, "")),
}
