"""Show one run step by step, or two runs side by side."""
