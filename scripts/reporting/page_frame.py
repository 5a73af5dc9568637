"""What surrounds the body of every HTML page."""

from pathlib import Path

from markupsafe import Markup

from ctexp.harness.display.palette import FILLS

TEMPLATES = Path(__file__).resolve().parent / "templates"

_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{style}{fills}</style>
</head>
<body>
{body}</body>
</html>"""


def page(title: str, body: str) -> Markup:
    """Returns the whole page. The title and the body must be escaped HTML already."""
    style = (TEMPLATES / "report.css").read_text(encoding="utf-8")
    fills = "".join(f".{state} {{ background: {fill}; }}\n" for state, fill in FILLS.items())
    return Markup(_PAGE.format(title=title, style=style, fills=fills, body=body))
