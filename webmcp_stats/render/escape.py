"""Users' text, made to stay text in each output format."""

# ruff: noqa: RUF001

import json
import re
import unicodedata

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
# An underscore inside a word is plain. Pandoc would turn a run of hyphens into a dash, and dots into an ellipsis.
_MARKDOWN = re.compile(r"[\\`*\[\]|$~^@#{}]|(?<![^\W_])_|_(?![^\W_])|(?<=-)-|(?<=\.)\.")
_LIST_MARKER = re.compile(r"^(\w*)([-+.):])(?= |$)")
_NUMBER = re.compile(r"[+-]?[\d,]*\.?\d+(e[+-]?\d+)?%?", re.IGNORECASE)

_LATEX_TEXT = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # or a row that starts with one extends \\
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
    }
)

# Each word is a sign, then its spelling in mathematics. All are in LaTeX itself, so a manuscript needs no package.
_SIGNS = r"""
    α\alpha β\beta γ\gamma δ\delta ε\varepsilon ϵ\epsilon ζ\zeta η\eta θ\theta ϑ\vartheta ι\iota κ\kappa λ\lambda μ\mu
    ν\nu ξ\xi οo π\pi ϖ\varpi ρ\rho ϱ\varrho σ\sigma ς\varsigma τ\tau υ\upsilon φ\varphi ϕ\phi χ\chi ψ\psi ω\omega
    Α\mathrm{A} Β\mathrm{B} Γ\Gamma Δ\Delta Ε\mathrm{E} Ζ\mathrm{Z} Η\mathrm{H} Θ\Theta Ι\mathrm{I} Κ\mathrm{K}
    Λ\Lambda Μ\mathrm{M} Ν\mathrm{N} Ξ\Xi Ο\mathrm{O} Π\Pi Ρ\mathrm{P} Σ\Sigma Τ\mathrm{T} Υ\Upsilon Φ\Phi
    Χ\mathrm{X} Ψ\Psi Ω\Omega
    −- ∓\mp ∗\ast ∘\circ ∙\bullet ⋅\cdot ∕/ ∖\setminus ⊕\oplus ⊗\otimes ⊙\odot ∧\wedge ∨\vee ∩\cap ∪\cup ⋆\star
    ≤\leq ≥\geq ⩽\leq ⩾\geq ≦\leq ≧\geq ≠\neq ≈\approx ≃\simeq ≅\cong ≡\equiv ∼\sim ∝\propto ≪\ll ≫\gg ≺\prec ≻\succ
    ≲\stackrel{<}{\sim} ≳\stackrel{>}{\sim} ≔:= ∣\mid ∥\parallel ⊥\perp ⊤\top ⊢\vdash ⊨\models
    ∈\in ∉\notin ∋\ni ⊂\subset ⊃\supset ⊆\subseteq ⊇\supseteq ∅\emptyset ∀\forall ∃\exists
    ∞\infty ∂\partial ∇\nabla ∆\Delta ∑\sum ∏\prod ∫\int √\surd ∠\angle ℓ\ell ℏ\hbar ℵ\aleph ′{}^\prime ⋯\cdots
    ⟨\langle ⟩\rangle ⌊\lfloor ⌋\rfloor ⌈\lceil ⌉\rceil ✓\surd ✔\surd ✗\times ✘\times
    →\rightarrow ←\leftarrow ↔\leftrightarrow ↑\uparrow ↓\downarrow ↗\nearrow ↘\searrow ↦\mapsto ⟶\longrightarrow
    ⇒\Rightarrow ⇐\Leftarrow ⇔\Leftrightarrow
"""
_MATHEMATICS = {word[0]: word[1:] for word in _SIGNS.split()}
_ACCENTS = {"\u0300": "grave", "\u0301": "acute", "\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0308": "ddot"}
_VARIANTS = {"<super>": "{}^", "<sub>": "{}_", "<font>": r"\mathbf"}
_SYMBOL = re.compile(rf".[{''.join(_ACCENTS)}]+|[^\x00-\xff]")


def one_line(text: str) -> str:
    """Without line breaks, or the control characters that a terminal would obey."""
    return _CONTROL.sub(" ", text)


def markdown(text: str) -> str:
    """For a line of CommonMark or of Pandoc's Markdown."""
    escaped = _MARKDOWN.sub(r"\\\g<0>", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def quarto(text: str) -> str:
    """For a variable, which Quarto reads as Markdown and may pass to any TeX engine, whose fonts lack most signs."""
    escaped = re.sub("['\"]", r"\\\g<0>", markdown(text.replace("−", "-")))
    # The span keeps a digit from following the closing dollar sign, where Pandoc would take it for a price.
    return _with_mathematics(_LIST_MARKER.sub(r"\1\\\2", escaped), "[${}$]{{}}")


def latex(text: str) -> str:
    """For any TeX engine. Greek letters and mathematical signs become mathematics, which pdflatex has fonts for."""
    escaped = _with_mathematics(one_line(text).translate(_LATEX_TEXT), r"\ensuremath{{{}}}")
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # a pair would become a ligature


def spreadsheet(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay as they are."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def _with_mathematics(text: str, wrapper: str) -> str:
    def write(symbol: re.Match[str]) -> str:
        spelling = _mathematics(symbol[0])
        return wrapper.format(spelling) if spelling else symbol[0]

    return _SYMBOL.sub(write, unicodedata.normalize("NFC", text))


def _mathematics(symbol: str) -> str | None:
    """Spell a sign, or what Unicode derives from one: an accented Greek letter, x̄, a superscript or a subscript."""
    if symbol in _MATHEMATICS:
        return _MATHEMATICS[symbol]
    parts = unicodedata.normalize("NFKD", symbol)
    base, accents = parts[0], parts[1:]
    variant = _VARIANTS.get(unicodedata.decomposition(symbol[0]).partition(" ")[0])
    is_plain = base.isascii() and (base.isalnum() or base in "+=()")
    # An accented Latin letter that is one character, such as ő, is ordinary text.
    if base not in _MATHEMATICS and not (is_plain and (variant or len(symbol) > 1)):
        return None
    if not all(map(unicodedata.combining, accents)):
        return "".join(_MATHEMATICS[part] for part in parts) if set(parts) <= set(_MATHEMATICS) else None
    spelling = _MATHEMATICS.get(base, base)
    for accent in filter(_ACCENTS.__contains__, accents):
        spelling = rf"\{_ACCENTS[accent]}{{{spelling}}}"
    return f"{variant}{{{spelling}}}" if variant else spelling


def toml_value(value: object) -> str:
    """Write a TOML value or a YAML string. Except for TOML's tables, both accept JSON in which DEL is escaped."""
    if isinstance(value, dict):
        keys = [key if key.isascii() and key.isidentifier() else toml_value(key) for key in value]
        return "{ " + ", ".join(map("{} = {}".format, keys, map(toml_value, value.values()))) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
