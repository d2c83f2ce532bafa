"""Keep keys and passwords out of the tables. Formats copy no settings; this covers the fields that pass through."""

import pyarrow.compute as pc

from webmcp_stats.dataset import text_bytes
from webmcp_stats.dataset.conform import Values
from webmcp_stats.dataset.secrets import IN_ADDRESS, redact_column
from webmcp_stats.dataset.secrets import is_secret_name as is_secret_name
from webmcp_stats.schema import TABLES


def redacted(table: str, name: str, texts: Values) -> Values:
    """A column of text with each secret replaced. Labels, and the responses that are measured, stay as they are."""
    if name == "model":  # some tools name a model by its address
        return pc.replace_substring_regex(texts, *IN_ADDRESS) if text_bytes.has_any(texts, b"@") else texts
    if name in TABLES[table] and name not in ("error", "url"):
        return texts
    return redact_column(name, texts)
