"""`lint` and its checks of tool definitions and responses."""
