"""Prints the narration, and the comments."""

import os
import re
import sys
import textwrap
from typing import Optional

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "1;36"
DIFF_COLOURS = {"+": GREEN, "-": RED, "!": YELLOW}
PARAGRAPH = r"<details( open)?><summary>(.*?)</summary>(.*?)</details>|(\S.*?)(?:\n\n|\Z)"


def narrate(text: str) -> None:
    wrapped = textwrap.fill(text, 100, initial_indent="==> ", subsequent_indent="    ", break_on_hyphens=False)
    print(f"\n{_paint(wrapped, CYAN)}", flush=True)


def show_comment(user: str, body: str, before: Optional[str]) -> None:
    """Of an edit, prints the first paragraph and those that are new."""
    paragraphs = _paragraphs(body)
    if before is not None:
        old = _paragraphs(before)
        paragraphs[1:] = [text for text in paragraphs[1:] if text not in old]
    verb = "comments" if before is None else "edits its comment (only what is new is shown)"
    print(f"\n{_paint('┌─', DIM)} {_paint(user, BOLD)} {verb}")
    in_diff = False
    for line in "\n\n".join(paragraphs).splitlines():
        if line.startswith("```"):
            in_diff = line.endswith("diff")
        colour = DIFF_COLOURS.get(line[:1], "") if in_diff else BOLD if line.startswith("#") else ""
        print(f"{_paint('│', DIM)} {_paint(line, colour)}".rstrip())
    sys.stdout.flush()


def _paragraphs(body: str) -> list[str]:
    """As a browser would: no hidden marker, no link target, and of a closed fold only its summary."""
    body = re.sub(r"^<!--.*?-->$", "", body, flags=re.MULTILINE)
    body = re.sub(r"^(\[[^]]+\])\(\S+\)$", r"\1", body, flags=re.MULTILINE)
    paragraphs = []
    for is_open, summary, inside, plain in re.findall(PARAGRAPH, body, flags=re.DOTALL):
        summary = re.sub("</?code>", "`", summary)
        paragraphs.append(plain.strip() or (f"▾ {summary}\n{inside.strip()}" if is_open else f"▸ {summary}"))
    return paragraphs


def _paint(text: str, colour: str) -> str:
    wanted = colour and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return f"\x1b[{colour}m{text}\x1b[0m" if wanted else text
