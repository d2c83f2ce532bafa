from webmcp_stats.capturing.live_capture import capture as capture
