"""Every file of a build, as bytes. Nothing in them depends on the time, the folder or the machine's settings."""

import hashlib
import json
import platform
from collections.abc import Mapping
from functools import partial
from importlib.metadata import version
from typing import Any

import webmcp_stats as ws
from webmcp_stats.loading.finding.builds import BUILD_FORMAT, BUILD_MANIFEST
from webmcp_stats.render import escape
from webmcp_stats.render.table import table
from webmcp_stats.study.claims import claims_table
from webmcp_stats.study.contents import Contents
from webmcp_stats.study.folder import Files
from webmcp_stats.study.methods import methods
from webmcp_stats.study.previous_build import PreviousBuild
from webmcp_stats.study.report.page import report_files
from webmcp_stats.study.templating import fill
from webmcp_stats.wording import counted, listed

_PACKAGES = ("numpy", "pandas", "scipy", "matplotlib", "pyarrow", "splintr-rs", "genai-prices")


def render_all(contents: Contents, previous: PreviousBuild) -> Files:
    texts = _tables(contents) | _manuscript_parts(contents) | report_files(contents)
    files: Files = {}
    for page in (page for pages in contents.figures.values() for page in pages):
        files |= {f"{page.stem}.{kind}": image for kind, image in page.images.items()}
        texts[f"{page.stem}.caption.txt"] = page.caption + "\n"
        files[f"{page.stem}.values.csv"] = page.values
    files |= {name: text.encode(errors="replace") for name, text in texts.items()}
    files |= {name: previous.table(name, content) for name, content in files.items() if name.endswith(".csv")}
    return files | {BUILD_MANIFEST: previous.manifest(_manifest(contents, files))}


def _tables(contents: Contents) -> dict[str, str]:
    texts = {}
    for name, each in contents.tables.items():
        texts[f"tables/{name}.csv"] = each.to_csv()
        texts[f"tables/{name}.md"] = f"{escape.markdown(each.caption)}\n\n{each.to_markdown()}".lstrip()
        texts[f"tables/{name}.tex"] = each.to_latex()
    return texts


def _manuscript_parts(contents: Contents) -> dict[str, str]:
    paragraphs = methods(contents, partial(_by_title, contents))
    values = {name: claim.computed for name, claim in contents.claims.items()}
    return {
        "claims.csv": table(claims_table(contents.claims)).to_csv(),
        "macros.tex": fill("macros.tex", claims=values, tables=contents.tables, figures=contents.figures),
        "_variables.yml": fill("variables.yml", claims=values),
        "methods.md": "\n\n".join(escape.markdown(each.text) for each in paragraphs) + "\n",
        "methods.tex": "\n\n".join(escape.latex(each.text) for each in paragraphs) + "\n",
    }


def _by_title(contents: Contents, names: list[str]) -> str:
    """A manuscript numbers its own tables, and may leave some out, so its methods cannot give their numbers."""
    titles, others = contents.titles(), [name for name in names if name not in contents.answer]
    if contents.answer[0] in names:
        return "for the main result" + (f" and {counted(len(others), 'other table')}" if others else "")
    return "for " + listed([f"“{titles[name]}”" for name in names])


def _manifest(contents: Contents, files: Files) -> bytes:
    def calls(sections: Mapping[str, Any]) -> dict[str, Any]:
        return {name: vars(call.own) | call.options for name, call in sections.items()}

    spec = contents.spec
    manifest = {
        "format": BUILD_FORMAT,
        "versions": {
            "webmcp-stats": ws.__version__,
            "python": ".".join(platform.python_version_tuple()[:2]),
            **{name: version(name) for name in _PACKAGES},
        },
        "study_sha256": hashlib.sha256(spec.place.text.encode()).hexdigest(),
        "data": spec.data,
        "preparation": contents.prepared.data.history,
        "tables": calls(spec.tables),
        "figures": calls(spec.figures),
        "fingerprints": {page.stem: page.fingerprint for pages in contents.figures.values() for page in pages},
        "inputs": json.loads(table(contents.files_read()[["path", "format", "sha256"]]).to_json()),
        "outputs": {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)},
    }
    return (json.dumps(manifest, indent=1, default=str) + "\n").encode()
