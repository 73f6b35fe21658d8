"""The page as one file, which asks no other host for anything."""

from base64 import b64encode
from collections.abc import Mapping
from datetime import datetime
from importlib.metadata import distribution
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

ASSETS = Path(__file__).with_name("assets")
PLOTLY = "plotly/package_data/plotly.min.js"  # its first lines are its copyright and licence


def page_html(
    documents: Mapping[str, bytes] | None = None, title: str = "odpredict", at: datetime | None = None
) -> str:
    """With packed `documents` it is a report, of the time `at` if one was asked for. Without, it asks its server."""
    modules = {
        f"page/{script.relative_to(ASSETS).as_posix()}": f"data:text/javascript;base64,{_base64(script.read_bytes())}"
        for script in sorted(ASSETS.rglob("*.js"))
    }
    packed = {name: _base64(document) for name, document in (documents or {}).items()}
    report = {"at": at.timestamp() if at else None, "documents": packed} if packed else None
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(_text(ASSETS / "page.html"))
    return template.render(
        title=title,
        styles=Markup("\n".join(map(_text, sorted(ASSETS.rglob("*.css"))))),
        plotly=Markup(_text(Path(str(distribution("plotly").locate_file(PLOTLY))))),
        modules=modules,
        report=report,
    )


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return b64encode(content).decode()
