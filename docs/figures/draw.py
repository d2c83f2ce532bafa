"""Draw the small picture of each plot that the manual shows. Run it after changing a plot."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import webmcp_stats as ws

LABELS = {"claude-haiku-4-5": "Haiku", "glm-5.3-flash": "GLM", "openai/gpt-6-luna": "Luna", "delta-rerun": "rerun"}
DOTS_PER_INCH = 90


def made_up_turns() -> pd.DataFrame:
    """Neither example logs its model calls."""
    turns = pd.MultiIndex.from_product(
        [["full", "lean"], range(9), range(1, 7)], names=["condition", "run", "position"]
    )
    rows = turns.to_frame(index=False)
    growth = np.where(rows["condition"] == "full", 1500, 600) * (0.6 + rows["run"] / 10)
    return rows.assign(
        run_id=rows["condition"] + rows["run"].astype(str), tokens=round(3000 + growth * rows["position"])
    )


def made_up_site() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tools on a site's pages, and one post in each channel."""
    offered = {"/": ["search"], "/posts": ["search", "list"], "/posts/bread": ["search", "list", "read", "related"]}
    tools = pd.DataFrame([{"url": url, "tool": tool} for url, names in offered.items() for tool in names])
    post = "Flour, water and salt make bread. " * 40
    page = "Home About Posts " * 20 + post
    texts = {"html": "<div class='wide'><p></p></div>" * 90 + page, "text": page, "tool": post}
    captured = pd.DataFrame(
        {"url": "/posts/bread", "tool": "read", "channel": list(texts), "result": list(texts.values())}
    )
    return tools.assign(description="Find and read the posts of this site."), captured


def main() -> None:
    study, tunnel = ws.example(), ws.example("windtunnel")
    extract, traverse = study.where(task="extract"), study.where(task="traverse")
    audit = ws.audit(study, {"get_post_markdown": 2000, "*": 600}).query("condition == 'delta-rerun'")
    tools, captured = made_up_site()
    arguments = {
        "comparison": (ws.compare(extract, "baseline", "delta-rerun", margin=0.04), study),
        "tasks": (ws.compare(tunnel, "cu-claude", "wm-claude", by=[]), tunnel),
        "decision": (
            ws.decide(
                tunnel, "cu-claude", "wm-claude", improve="cost_usd", protect={"passed": 0.05, "duration_s": 0.1}
            ),
        ),
        "means": (ws.summarize(extract.where(condition=["baseline", "delta-rerun"])), study),
        "conditions": (ws.summarize(traverse), study),
        "distribution": (ws.summarize(tunnel, by="condition"), tunnel),
        "ranking": (ws.rank(tunnel),),
        "pass_k": (ws.pass_rates(tunnel, by="condition", k=[1, 2, 3]),),
        "pass_curve": (ws.pass_curve(tunnel, by="condition"), tunnel),
        "trend": (ws.trend(tunnel, "model_turns", "tokens", log=True, by="condition"), tunnel),
        "interaction": (ws.interaction(study, "baseline", "delta-rerun"),),
        "pareto": (ws.pass_rates(tunnel, by="condition"),),
        "sensitivity": (ws.sensitivity(study, "baseline", "delta-rerun").query("task != 'discover'"),),
        "power": (ws.plan(extract, "baseline", change=-0.1),),
        "breakdown": (ws.breakdown(study, by=["task", "condition"]).query("condition != 'delta'"),),
        "explain": (ws.explain(study, "baseline", "delta").query("task == 'traverse'"),),
        "context_growth": (ws.context_growth(made_up_turns()),),
        "budgets": (audit, study),
        "payloads": (audit,),
        "catalog": (ws.catalog(tools),),
        "channels": (ws.channels(captured),),
    }
    for name in ws.plot.__all__:
        figure = getattr(ws.plot, name)(*arguments[name], labels=LABELS)
        figure.savefig(Path(__file__).with_name(f"{name}.png"), dpi=DOTS_PER_INCH)
        plt.close(figure)


if __name__ == "__main__":
    main()
