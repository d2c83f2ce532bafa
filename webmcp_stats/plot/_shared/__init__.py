"""Code that several plots use. The underscore hides this package from tab completion on ``ws.plot``."""
