"""Configuration for other programs, from template files."""

from pathlib import Path

import jinja2


def render(template: Path, **values: object) -> str:
    text: str = jinja2.Template(template.read_text(), trim_blocks=True, undefined=jinja2.StrictUndefined).render(values)
    return text
