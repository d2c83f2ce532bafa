"""Read a user's own tables and JSON, as the layout notation describes them."""
