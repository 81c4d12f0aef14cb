"""Transactional output: all of a command's files are published or none, and never over user files.

A command writes into a hidden staging directory, whose files are published if the block exits
without an exception. A run replaces the earlier run in its output directory:

    with stage_run(output_directory, "track", ["seam.csv"], inputs=[*inputs, rig]) as staging:
        staged_paths = write_results(staging.path)
        final_paths = staging.get_final_paths(staged_paths)

Single files replace only their own earlier version:

    with stage_files(path.parent, [path.name], inputs=[rig]) as staging:
        write_figure(staging.path / path.name, figure)

Enter the block before the slow work: the names are checked on entry, so that a conflict fails
early, and every staged file is checked again before it is published. A single file is replaceable
if `signatures.is_weldsight_output` recognizes it, which holds for every figure from
`write_figure`. A command that must write in place calls `check_replaceable` first.
"""

import logging
import os
import shutil
import time
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count, takewhile
from pathlib import Path

from weldsight.errors import WeldsightError
from weldsight.io.output.manifest import MANIFEST_NAME, RunManifest, compute_sha256
from weldsight.io.output.signatures import (
    find_unlisted_run_files,
    is_regular_file,
    is_weldsight_output,
)

ARCHIVE_NAME = "previous-runs"
REPORT_NAMES = ("report.html", "findings.csv", "profile.csv")
_SUPERSEDED_SUFFIX = ".superseded"
_RUN_STAGING_PREFIX = ".weldsight-staging-run-"
_FILE_STAGING_PREFIX = ".weldsight-staging-files-"

type InputPaths = Iterable[Path | None]  # Files and directories; None is an omitted option.
type _Move = tuple[Path, Path]  # Source and destination.

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StagingDirectory:
    """A temporary directory whose content is moved into `output_directory` on success."""

    path: Path  # Where the command writes.
    output_directory: Path
    permanent_names: set[str] = field(default_factory=set)

    def reserve_permanent(self, name: str) -> Path:
        """Return the staged path of a file or directory that later runs must keep, like a data set.

        `name` must not exist yet. Its top-level component is omitted from the manifest.
        """
        check_not_existing(self.output_directory, [name])
        self.permanent_names.add(name.partition("/")[0])
        return self.path / name

    def get_final_paths(self, staged_paths: Iterable[Path]) -> list[Path]:
        """Return the paths that `staged_paths` have once they are published."""
        return [self.output_directory / path.relative_to(self.path) for path in staged_paths]

    @property
    def trash_path(self) -> Path:
        """The directory for replaced files during publishing. A concurrent run deletes it."""
        return self.path.with_name("trash")


@contextmanager
def stage_run(
    output_directory: Path, command: str, names: Collection[str] = (), inputs: InputPaths = ()
) -> Iterator[StagingDirectory]:
    """Stage a run that replaces the earlier run in `output_directory`.

    An earlier inspection report is archived on entry. Any other run stays intact until this one is
    published. Its files are then deleted if the same `command` wrote them and they are unmodified,
    and are archived otherwise. `names` are the top-level files that will be written.
    """
    input_paths = [path for path in inputs if path]
    archive_report(output_directory, input_paths)
    earlier_paths = find_run_files(output_directory)
    _check_not_inputs(earlier_paths, input_paths)
    for name in names:
        _check_absent(output_directory / name, earlier_paths)
    for stale_path in output_directory.glob(f"{_RUN_STAGING_PREFIX}*"):  # Of a killed process.
        shutil.rmtree(stale_path, ignore_errors=True)
    with _create_staging(output_directory, _RUN_STAGING_PREFIX) as staging:
        yield staging
        if not staging.trash_path.exists():
            raise WeldsightError(
                f"{output_directory}: another weldsight command started in this output directory, "
                "so nothing was written. Give each concurrent command its own --output."
            )
        if any(staging.path.iterdir()):
            _publish_run(staging, command)


@contextmanager
def stage_files(
    output_directory: Path, names: Collection[str], inputs: InputPaths = (), *, replace: bool = True
) -> Iterator[StagingDirectory]:
    """Stage files that do not belong to a run. With `replace=False`, none may exist yet."""
    input_paths = list(inputs)

    def check_names(checked_names: Iterable[str]) -> None:
        if replace:
            check_replaceable(output_directory, checked_names, input_paths)
        else:
            check_not_existing(output_directory, checked_names)

    check_names(names)
    with _create_staging(output_directory, _FILE_STAGING_PREFIX) as staging:
        yield staging
        staged_names = _list_files(staging.path)
        check_names(staged_names)
        replaced = [path for name in staged_names if (path := output_directory / name).exists()]
        _move_all([*_plan_deletion(staging, replaced), *_plan_publication(staging, replaced)])


def check_replaceable(
    output_directory: Path, names: Iterable[str], inputs: InputPaths = ()
) -> None:
    """Raise WeldsightError if one of `names` exists and is an input or not weldsight's output."""
    paths = [path for name in names if os.path.lexists(path := output_directory / name)]
    _check_not_inputs(paths, [path for path in inputs if path and not path.is_dir()])
    for path in paths:
        if not is_weldsight_output(path):
            _check_absent(path)


def check_not_existing(directory: Path, names: Iterable[str]) -> None:
    """Raise WeldsightError if one of `names` exists in `directory`."""
    for name in names:
        if os.path.lexists(path := directory / name):
            raise WeldsightError(f"{path}: already exists. Move it, or choose another --output.")


def archive_report(output_directory: Path, inputs: Collection[Path] = ()) -> None:
    """Move the inspection report in `output_directory`, if any, into the archive."""
    listed_names = RunManifest.read(output_directory).sha256_by_name
    input_paths = {os.path.realpath(path) for path in inputs}
    superseded = {name: output_directory / (name + _SUPERSEDED_SUFFIX) for name in REPORT_NAMES}
    # Rename in place first: that works on a full disk, where creating the archive does not.
    for name, superseded_path in superseded.items():
        path = output_directory / name
        is_own_output = is_regular_file(path) and (
            name in listed_names or is_weldsight_output(path)
        )
        if is_own_output and os.path.realpath(path) not in input_paths:
            path.rename(superseded_path)
    sources = {name: path for name, path in superseded.items() if is_regular_file(path)}
    if not sources:
        return
    if listed_names.keys() <= sources.keys():
        (output_directory / MANIFEST_NAME).unlink(missing_ok=True)
    archive = _choose_archive_path(output_directory, sources.values())
    _move_all([(source, archive / name) for name, source in sources.items()])
    _logger.info("Moved the earlier inspection report to %s", archive)


@contextmanager
def _create_staging(output_directory: Path, prefix: str) -> Iterator[StagingDirectory]:
    """Yield a new staging directory. On exit, remove it and any new parent that stays empty."""
    root = output_directory / f"{prefix}{uuid.uuid4().hex[:12]}"
    created_parents = list(takewhile(lambda parent: not parent.exists(), root.parents))
    staging = StagingDirectory(root / "new", output_directory)
    try:
        staging.path.mkdir(parents=True)
        staging.trash_path.mkdir()
        yield staging
    except OSError as error:  # Report the output directory, not the internal staging path.
        if root.name in str(error.filename):
            error.filename = str(output_directory)
        raise
    except WeldsightError as error:
        error.args = (str(error).replace(str(staging.path), str(output_directory)),)
        raise
    finally:
        shutil.rmtree(root, ignore_errors=True)
        _remove_empty_directories(created_parents)


def _publish_run(staging: StagingDirectory, command: str) -> None:
    """Write the manifest, delete or archive the earlier run, and publish the staged files."""
    directory = staging.output_directory
    recorded_names = _list_files(staging.path, staging.permanent_names)
    if recorded_names:
        digests = {name: compute_sha256(staging.path / name) for name in recorded_names}
        RunManifest(command, digests).write(staging.path)
    earlier_manifest, earlier_paths = RunManifest.read(directory), find_run_files(directory)
    is_rerun = earlier_manifest.command == command and command != "inspect"
    deleted, archived = [], []
    for path in earlier_paths:
        digest = earlier_manifest.sha256_by_name.get(path.relative_to(directory).as_posix())
        if is_rerun and digest == compute_sha256(path):
            deleted.append(path)
        else:
            archived.append(path)
    if os.path.lexists(directory / MANIFEST_NAME):
        deleted.append(directory / MANIFEST_NAME)
    archive = _choose_archive_path(directory, archived)
    _move_all(
        [
            *((path, archive / path.relative_to(directory)) for path in archived),
            *_plan_deletion(staging, deleted),
            *_plan_publication(staging, {*archived, *deleted}),
        ]
    )
    subdirectories = {parent for path in earlier_paths for parent in path.parents}
    subdirectories -= {directory, *directory.parents}
    _remove_empty_directories(sorted(subdirectories, reverse=True))
    if archived:
        _logger.info("Moved %d file(s) of the earlier run to %s", len(archived), archive)


def find_run_files(directory: Path) -> list[Path]:
    """Return the files of the run in `directory`, with tables before per-frame files."""
    listed_names = list(RunManifest.read(directory).sha256_by_name)
    names = listed_names + find_unlisted_run_files(directory, set(listed_names))
    names.sort(key=lambda name: "/" in name)
    return [path for name in names if is_regular_file(path := directory / name)]


def _list_files(directory: Path, excluded_names: Collection[str] = ()) -> list[str]:
    """Return relative POSIX names, except under the top-level `excluded_names`."""
    return [
        path.relative_to(directory).as_posix()
        for entry in sorted(directory.iterdir())
        if entry.name not in excluded_names
        for path in (entry, *entry.rglob("*"))
        if path.is_file()
    ]


def _plan_deletion(staging: StagingDirectory, paths: Iterable[Path]) -> list[_Move]:
    """Return the moves of `paths` into the trash directory, which can be rolled back."""
    return [(path, staging.trash_path / str(index)) for index, path in enumerate(paths)]


def _plan_publication(staging: StagingDirectory, vacated_paths: Collection[Path]) -> list[_Move]:
    """Return the moves that merge the staged files into the output directory."""

    def plan_moves(source: Path, destination: Path) -> Iterator[_Move]:
        if source.is_dir() and destination.is_dir():
            for entry in source.iterdir():
                yield from plan_moves(entry, destination / entry.name)
        else:
            _check_absent(destination, vacated_paths)
            yield source, destination

    def rank_move(move: _Move) -> tuple[bool, ...]:
        """Sort the manifest first and the report last, in case the process is killed."""
        source = move[0]
        is_table = source.parent == staging.path and source.is_file()
        return source.name != MANIFEST_NAME, is_table, source.name == REPORT_NAMES[0]

    return sorted(plan_moves(staging.path, staging.output_directory), key=rank_move)


def _move_all(moves: Iterable[_Move]) -> None:
    """Perform `moves` in order, and roll them all back on any exception."""
    with ExitStack() as rollback:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.move(destination)
            rollback.callback(destination.move, source)
        rollback.pop_all()


def _choose_archive_path(output_directory: Path, paths: Iterable[Path]) -> Path:
    """Return a new directory's path, named after the local time at which `paths` were written."""
    modified_s = max((path.stat().st_mtime for path in paths), default=None)
    stem = time.strftime("%Y-%m-%dT%H%M%S", time.localtime(modified_s))
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    candidates = (output_directory / ARCHIVE_NAME / name for name in names)
    return next(path for path in candidates if not os.path.lexists(path))


def _check_absent(path: Path, vacated_paths: Collection[Path] = ()) -> None:
    """Raise WeldsightError if `path` exists and is not about to be moved away."""
    if os.path.lexists(path) and path not in vacated_paths:
        raise WeldsightError(
            f"{path}: already exists, and is not recognized as weldsight's output. "
            "Move it, or choose another --output."
        )


def _check_not_inputs(paths: Collection[Path], inputs: Iterable[Path]) -> None:
    """Raise WeldsightError if one of `paths` is an input, or in an input directory.

    The output directory may be an input directory: its top-level results are not read as frames.
    """
    if not paths:
        return
    path_by_real_path = {os.path.realpath(path): path for path in paths}
    for input_path in inputs:
        read_paths = {input_path}
        if input_path.is_dir():
            read_paths = set(input_path.iterdir()).difference(find_run_files(input_path))
        for read_path in read_paths:
            if path := path_by_real_path.get(os.path.realpath(read_path)):
                raise WeldsightError(
                    f"{path}: is an input of this command, and its output would replace it. "
                    "Choose another --output."
                )


def _remove_empty_directories(directories: Iterable[Path]) -> None:
    for directory in directories:
        with suppress(OSError):
            directory.rmdir()
