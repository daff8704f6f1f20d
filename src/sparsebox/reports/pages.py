"""Filling the HTML templates, and saving pages. A page holds all that it shows, and may load nothing."""

import base64
import hashlib
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from sparsebox import __version__
from sparsebox.errors import percent
from sparsebox.files import free_name, new_file


def render(template: str, **values: Any) -> str:
    """Fill a template, named by its path in the package. Every value is escaped."""
    text = _environment().get_template(template).render(values)
    return text.encode(errors="backslashreplace").decode()  # a file's name may hold bytes that are no text


def save_page(html: str, file: Path, *, or_next: bool = False) -> Path:
    """Write a new page. With `or_next`, take the next free name, unless one before it holds this very page."""
    content = html.encode()
    if or_next and (file := free_name(file, content)).exists():
        return file
    with new_file(file) as draft:
        draft.write_bytes(content)
    return file


@cache
def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("sparsebox", "")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)

    def inline(*files: str) -> Markup:
        return Markup("\n".join(loader.get_source(pages, file)[0] for file in files))

    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    pages.globals |= {"inline": inline, "version": __version__}
    pages.filters |= {"digest": _digest, "percent": partial(percent, missing="\N{EN DASH}"), "thousands": "{:,}".format}
    return pages


def _digest(script: str) -> str:
    """Return the hash by which a content security policy admits one script and no other."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
