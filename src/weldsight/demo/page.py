"""The demo page: sections of captioned images in one self-contained HTML file."""

from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from weldsight.array_types import Image
from weldsight.io.atomic_write import write_atomically
from weldsight.io.images import encode_data_uri


@dataclass(frozen=True, eq=False)
class DemoFigure:
    """An image with its title and caption, which are plain text."""

    title: str
    caption: str
    image: Image


@dataclass(frozen=True)
class DemoSection:
    """A group of figures under a title and an introduction, which are plain text."""

    title: str
    introduction: str
    figures: list[DemoFigure]


def write_page(path: Path, sections: list[DemoSection]) -> None:
    """Write `sections` to `path` as HTML, with the images embedded."""
    template = Template(files(__package__).joinpath("page.html").read_text("utf-8"))
    html = template.substitute(sections="".join(map(_format_section, sections)))
    write_atomically(path, html.encode())


def _format_section(section: DemoSection) -> str:
    return (
        f"<section><h2>{escape(section.title)}</h2><p>{escape(section.introduction)}</p>"
        f'<div class="figures">{"".join(map(_format_figure, section.figures))}</div></section>\n'
    )


def _format_figure(figure: DemoFigure) -> str:
    return (
        f'<figure><img alt="{escape(figure.title)}" src="{encode_data_uri(figure.image)}">'
        f"<figcaption><b>{escape(figure.title)}</b>{escape(figure.caption)}</figcaption></figure>\n"
    )
