"""The drawing code that the plots share. The underscore hides it from tab completion on ``ws.plot``."""
