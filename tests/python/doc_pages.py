"""Reads the manual's Markdown: fenced blocks with their marks, links, and the anchors that GitHub makes."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
FENCED = re.compile(
    r"^(?: *<!-- (?P<mark>[a-z ]+): (?P<argument>[^\n]+?) -->\n)?"
    r"(?P<indent> *)```(?P<language>[^\n]*)\n(?P<text>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    place: str  # of the opening fence, as FILE:LINE
    language: str
    text: str
    mark: str | None
    argument: str | None


def blocks(page):
    text = page.read_text(encoding="utf-8")
    for found in FENCED.finditer(text):
        line = text.count("\n", 0, found.start("language")) + 1
        body = re.sub(f"(?m)^{found['indent']}", "", found["text"])
        yield Block(f"{page.name}:{line}", found["language"], body, found["mark"], found["argument"])


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def repeated_rows(page):
    """The first cells that a table has twice."""
    tables = re.findall(r"(?m)(?:^\|.*\n)+", prose(page))
    counts = (Counter(re.findall(r"(?m)^\| (\S.*?) \| ", table)) for table in tables)
    return [cell for cells in counts for cell, count in cells.items() if count > 1]


def anchors(page):
    seen, names = Counter(), set()
    for heading in re.findall(r"(?m)^#+ (.+)$", prose(page)):
        name = re.sub(r"[^\w\- ]|[²³]", "", re.sub(r"\]\([^)]*\)", "", heading).lower()).replace(" ", "-")
        names.add(f"{name}-{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return names


def links(page):
    """Those within the project, each as the file that it leads to and an anchor, which may be empty."""
    for target in re.findall(r'(?:\]\(|<img src=")([^)"\s]+)', re.sub(r"`[^`]*`", "", prose(page))):
        if "://" not in target:
            name, _, anchor = target.partition("#")
            yield (page.parent / name).resolve() if name else page, anchor


def broken_links(page):
    return [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
