"""The public Dataset class and the functions that return one. They join the loader, the formats and the steps."""
