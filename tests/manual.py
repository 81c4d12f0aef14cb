"""The documentation pages, and a parser for their shell examples."""

import re
import shlex

from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def parse_command_lines(text):
    """Yield the arguments after `weldsight` on each shell example line, also under `torchrun`."""
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            if "weldsight" in (words := shlex.split(line, comments=True)):
                yield words[words.index("weldsight") + 1 :]
