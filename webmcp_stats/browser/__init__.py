"""The former home of `capturing` and `experiment`."""
