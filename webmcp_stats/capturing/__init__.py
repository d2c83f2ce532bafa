"""Open a live page in Chromium, list its WebMCP tools and call them.

The package is not named `capture`, because importing it would then replace the function `webmcp_stats.capture`.
"""
