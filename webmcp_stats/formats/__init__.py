"""One module for each format of log: it recognises a file, and yields its rows. These names let you write your own."""

from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Note, NotRuns, Row, Run

__all__ = ["File", "Format", "NotRuns", "Note", "Row", "Run"]
