"""Helpers that the formats of several tools' logs share."""
