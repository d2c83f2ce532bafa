"""Parse JSON within limits, and take checked values from records and tool responses."""
