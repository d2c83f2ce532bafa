"""Tokens: counting them, reading them from providers' usage objects, and pricing them."""
