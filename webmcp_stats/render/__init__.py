"""Results as tables, in every output format."""
