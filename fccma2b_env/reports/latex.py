"""A table in LaTeX, which names the packages that its labels need."""

import re

from fccma2b_env.reports.formats import is_numeric
from fccma2b_env.reports.naming import with_formulas

_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, a bracket or a star would be read with the \\ before it
    "*": "{*}",
    "\n": " ",
} | {sign: "\\" + sign for sign in "&%$#_{}"}
_CYRILLIC = re.compile("[\u0400-\u04ff]+")
# These have macros only in rare packages. Like characters that have none, they show as their codes.
_RARE = re.compile(
    "[ŉƕƞəɛɸʔʞΐϒѠ-ҏҔҕҞҟҦ-ҩҬҭҴҵҼ-ҿӃ-ӎӠӡӶӷӺ-ӿ\u2060ℋℐℒℛℬℰℱℳ⅓-⅞"
    "↜↝⇅⇵∟∯-∱∻∾≆≋≌≙≛≸≹⊧⊨⊫⊶⊷⊹⊾⋘⋙⋨⋰⌆⌕♩♭-♯⨏⨖𝒜-𝓏]"
)


def latex_text(text: str) -> str:
    from pylatexenc.latexencode import unicode_to_latex

    text = text.translate(str.maketrans(_ESCAPES))
    text = _RARE.sub(lambda found: rf"\texttt{{U+{ord(found[0]):04X}}}", text)
    text = _CYRILLIC.sub(lambda found: rf"{{\fontencoding{{T2A}}\selectfont {found[0]}}}", text)
    return unicode_to_latex(
        text, non_ascii_only=True, unknown_char_policy="unihex", unknown_char_warning=False
    )


def packages_line(text: str) -> str:
    packages = ["{booktabs}"]
    if not text.isascii():
        encodings = "T2A,T1" if _CYRILLIC.search(text) else "T1"
        packages += [f"[{encodings}]{{fontenc}}", "{amsmath,amssymb}"]
    return "% Needs " + " ".join(rf"\usepackage{package}" for package in packages)


def as_latex(rows: list[dict[str, str]]) -> str:
    header, *body = table = [[*rows[0]], *([*row.values()] for row in rows)]

    def line(cells: list[str]) -> str:
        return " & ".join(with_formulas(cell, latex_text) for cell in cells) + r" \\"

    sides = "".join("r" if is_numeric(rows, column) else "l" for column in header)
    lines = [
        packages_line("".join(cell for cells in table for cell in cells)),
        rf"\begin{{tabular}}{{{sides}}}",
        *(r"\toprule", line(header), r"\midrule", *map(line, body), r"\bottomrule"),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
