"""The manifest of an output directory: which command wrote which files, with their SHA-256."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Self

MANIFEST_NAME = ".weldsight-run.json"


@dataclass(frozen=True)
class RunManifest:
    """The command that wrote a run, and the digest of each of its files."""

    command: str = ""
    sha256_by_name: dict[str, str] = field(default_factory=dict)  # Relative POSIX names.

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the manifest in `directory`.

        A missing or corrupt manifest reads as an empty one, so that no file is deleted.
        """
        try:
            content = json.loads((directory / MANIFEST_NAME).read_bytes())
        except FileNotFoundError, NotADirectoryError, PermissionError, ValueError, RecursionError:
            return cls()
        match content:
            case {"format_version": 1, "command": str(command), "files": dict(files)}:
                return cls(command, {name: files[name] for name in files if _is_contained(name)})
        return cls()

    def write(self, directory: Path) -> None:
        """Write the manifest into `directory`."""
        content = {"format_version": 1, "command": self.command, "files": self.sha256_by_name}
        (directory / MANIFEST_NAME).write_text(json.dumps(content, indent=1) + "\n", "ascii")


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_contained(name: str) -> bool:
    """Return whether `name` is a relative path that stays inside the directory."""
    path = PurePath(name)
    return not path.anchor and ".." not in path.parts
