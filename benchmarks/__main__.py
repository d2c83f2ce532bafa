"""Print the speed tables in Markdown: `python -m benchmarks [GROUP ...]`."""

import sys
from importlib import import_module

GROUPS = ("peers", "coin", "leaderboard", "ingest", "audit", "tokens", "processes", "scale")


def _time(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _ratio(ratio):
    return f"{ratio:.1f}×" if ratio < 10 else f"{ratio:,.0f}×"


if __name__ == "__main__":
    for group in sys.argv[1:] or GROUPS:
        if group not in GROUPS:
            sys.exit(f"Choose from: {', '.join(GROUPS)}")
        print(f"\n### {group}\n\n| Work | Time | Peak MB | Peer | Its time | Ratio |\n|---|--:|--:|---|--:|--:|")
        for row in import_module(f"benchmarks.{group}").rows():
            peer = " | | "
            if row.peer_seconds:
                peer = f"{row.peer} | {_time(row.peer_seconds)} | {_ratio(row.peer_seconds / row.seconds)}"
            print(f"| {row.work} | {_time(row.seconds)} | {row.peak_mb:,.0f} | {peer} |", flush=True)
