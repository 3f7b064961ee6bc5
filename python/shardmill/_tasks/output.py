"""Commits a directory of part files only after every task has succeeded.

Each task attempt writes to its own subdirectory of a staging directory. The scheduler reports one
attempt for each task, and only those files are committed, so a retry neither loses nor duplicates
a row.

Renaming many files is not atomic. A commit that raises restores the previous parts. A commit that
is killed leaves a marker: a part file that no reader can decompress, so that reads fail.
"""

from __future__ import annotations

import contextlib
import shutil
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

#: While a file with this prefix exists, its directory holds an incomplete set of parts.
_MARKER_PREFIX = "part-incomplete-commit-"
#: The gzip magic number, and then an invalid compression method.
_MARKER_CONTENT = b"\x1f\x8b\nA Spark commit to this directory is incomplete.\n"


def check_commit_complete(directory: Path) -> None:
    """Raises if `directory` has the marker of an incomplete commit."""
    for marker in directory.glob(f"{_MARKER_PREFIX}*"):
        raise OSError(
            f"{str(directory)!r} holds an incomplete set of parts: the commit that created "
            f"{marker.name!r} is running or has failed; write the directory again with overwrite"
        )


class OutputCommitter:
    """One job's output directory. Tasks call `create_attempt_path`; the driver does the rest."""

    def __init__(self, directory: str, overwrite: bool) -> None:
        self.directory = Path(directory)
        self._overwrite = overwrite
        self._job_id = uuid.uuid4().hex[:12]
        self._staging_directory = self.directory / f"_temporary-{self._job_id}"
        self._marker = self.directory / f"{_MARKER_PREFIX}{self._job_id}.gz"
        self._sidecars = {
            Path(f"{path}.mtd") for path in (self.directory, self.directory.resolve())
        }
        if self.directory.is_file():
            raise FileExistsError(f"expected an output directory, but {directory!r} is a file")
        if overwrite:
            self._validate_overwrite()
        else:
            self._validate_append()

    def _validate_overwrite(self) -> None:
        for entry in self.list_visible_entries():
            if not _is_part_file(entry):
                raise FileExistsError(f"cannot overwrite {str(entry)!r}, which is not a part file")

    def _validate_append(self) -> None:
        check_commit_complete(self.directory)
        if self.directory.exists() and any(map(Path.exists, self._sidecars)):
            raise FileExistsError(
                f"cannot append to {str(self.directory)!r}, because its .mtd file fixes its shape"
            )

    def list_visible_entries(self) -> list[Path]:
        """Lists the output directory, without names that start with ``.`` or ``_``."""
        return list(self.directory.glob("[!._]*"))

    def create_attempt_path(self, name: str) -> Path:
        """Returns an unused staging path, whose file name starts with ``part-`` and `name`."""
        attempt_directory = self._staging_directory / uuid.uuid4().hex
        attempt_directory.mkdir(parents=True)
        stem, dot, suffix = name.partition(".")
        return attempt_directory / f"part-{stem}-{self._job_id}{dot}{suffix}"

    def commit(
        self, files: Iterable[str], write_metadata: Callable[[], None] = lambda: None
    ) -> None:
        """Moves the parts to overwrite out of the directory, and the staged `files` into it."""
        backup_directory = self._staging_directory / "replaced"
        backup_directory.mkdir(parents=True)
        success_file = self.directory / "_SUCCESS"
        replaced = list(filter(_is_part_file, self.directory.iterdir())) if self._overwrite else []
        renames = [(file, backup_directory / file.name) for file in replaced]
        renames += [(file, self.directory / file.name) for file in map(Path, files)]
        old_metadata = {
            file: file.read_bytes() for file in [success_file, *self._sidecars] if file.exists()
        }
        try:
            staged_marker = self._staging_directory / self._marker.name
            staged_marker.write_bytes(_MARKER_CONTENT)
            staged_marker.rename(self._marker)
            for file in old_metadata:
                file.unlink()
            for source, target in renames:
                source.rename(target)
            write_metadata()
        except BaseException:
            # If the rollback fails too, the marker stays, and the first error is reported.
            with contextlib.suppress(OSError):
                self._roll_back(renames, old_metadata)
            raise
        self._marker.unlink()
        self.remove_staging_directory()
        success_file.touch()

    def _roll_back(self, renames: list[tuple[Path, Path]], old_metadata: dict[Path, bytes]) -> None:
        for source, target in reversed(renames):
            if target.exists():
                target.rename(source)
        for sidecar in self._sidecars - old_metadata.keys():
            sidecar.unlink(missing_ok=True)
        for file, content in old_metadata.items():
            file.write_bytes(content)
        self._marker.unlink(missing_ok=True)

    def remove_staging_directory(self) -> None:
        # After an incomplete commit, the staging directory has the only copy of the previous parts.
        if not self._marker.exists():
            shutil.rmtree(self._staging_directory, ignore_errors=True)


def _is_part_file(entry: Path) -> bool:
    """Whether `entry` is named like a part file, or its checksum, of Spark or SystemDS."""
    return entry.is_file() and entry.name.lstrip(".").startswith(("part-", "0-m-"))
