"""Files in, a Dataset out."""

from webmcp_stats.loading.api import ingest, load, load_fields, survey
from webmcp_stats.loading.builds import BUILD_FORMAT, BUILD_MANIFEST, built_files
from webmcp_stats.loading.discovery import is_address
from webmcp_stats.loading.examples import example, example_folder

__all__ = [
    "BUILD_FORMAT",
    "BUILD_MANIFEST",
    "built_files",
    "example",
    "example_folder",
    "ingest",
    "is_address",
    "load",
    "load_fields",
    "survey",
]
