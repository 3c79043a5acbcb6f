"""Render the report of a result as a self-contained HTML page and as JSON."""

import json
from base64 import b64encode
from importlib.resources import files
from typing import Any, Literal, NamedTuple

import jinja2
import pandas as pd


class Section(NamedTuple):
    """A table or a figure, with its title and caption."""

    name: str
    """The JSON key of a table, or the file name of a figure."""
    title: str
    note: str
    content: pd.DataFrame | bytes | None
    """A table, or a PNG file."""


class Report(NamedTuple):
    """The contents of ``report.html`` and ``summary.json``."""

    title: str
    status: Literal["good", "check", "poor"]
    verdict: list[str]
    counts: dict[str, int]
    sections: list[Section]
    warnings: list[str]
    settings: dict[str, dict[str, Any]]
    """The ``parameters`` and the ``versions``."""

    def to_html(self) -> str:
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
        environment.filters["base64"] = lambda png: b64encode(png).decode()
        environment.filters["format_items"] = _format_items
        environment.filters["format_heading"] = _format_heading
        environment.tests["png"] = lambda content: isinstance(content, bytes)
        sections = list(self.sections)
        for name, values in self.settings.items():
            table = pd.DataFrame({"name": values.keys(), "value": map(str, values.values())})
            sections.append(Section(name, _format_heading(name), "", table))
        template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
        return template.render(report=self._replace(sections=sections))

    def to_json(self) -> str:
        summary = {"status": self.status, "verdict": " ".join(self.verdict), "warnings": self.warnings, **self.counts}
        for section in self.sections:
            if isinstance(section.content, pd.DataFrame):
                summary[section.name] = json.loads(section.content.to_json(orient="records", double_precision=4))
        return json.dumps(summary | self.settings, ensure_ascii=False, indent=1, default=lambda value: value.item())


def _format_heading(name: str) -> str:
    return name.removeprefix("n_").replace("_", " ").capitalize()


def _format_items(value: Any) -> list[str]:
    """Return the text items of a table cell: those of a list, none for a missing value, and otherwise one."""
    if isinstance(value, list):
        return value
    if pd.isna(value):
        return []
    if isinstance(value, int):
        return [f"{value:,}"]
    return [f"{value:.2f}" if isinstance(value, float) else str(value)]
