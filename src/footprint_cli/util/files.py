"""Outputs that appear whole or not at all, and never in an input's place."""

import os
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import msgspec

from footprint_cli.errors import BusyError, FootprintError, OutputExistsError, ReadError, WriteError


def absolute(name: str | Path) -> str:
    """A local file's absolute path. Any other name, such as a URL, is returned as it is."""
    return str(Path(name).absolute() if os.path.exists(name) else name)


def check_name(path: str | Path) -> None:
    """Refuse a name that is not Unicode text, which GDAL's bindings cannot open and a terminal cannot print."""
    try:
        str(path).encode()
    except UnicodeEncodeError as error:
        shown = os.fsencode(path).decode(errors="backslashreplace")
        raise FootprintError(f"The name {shown} is not UTF-8. Rename it.") from error


@contextmanager
def parsing(what: object) -> Iterator[None]:
    """Turn a failure to read JSON or TOML into one line that names `what` was being read."""
    try:
        yield
    except (OSError, ValueError, KeyError, msgspec.DecodeError) as error:
        raise ReadError(f"Cannot read {what}: {getattr(error, 'strerror', error)}.") from error
    except RecursionError as error:
        raise ReadError(f"Cannot read {what}: its values are nested too deeply.") from error


def is_same_file(first: str | Path, second: str | Path) -> bool:
    """Whether two names lead to one existing file, through any links."""
    try:
        return os.path.samefile(first, second)
    except (OSError, ValueError):
        return False


def check_not_input(path: Path, inputs: Iterable[str | Path | None]) -> None:
    """Refuse an output that would replace one of the inputs. Those that name no local file are ignored."""
    if path.exists() and any(name and is_same_file(path, name) for name in inputs):
        raise FootprintError(f"{path} is also an input. Choose another output.")


def check_output(path: Path, overwrite: bool, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse an output that cannot be written, is an input, or exists without `overwrite`."""
    check_name(path)
    if not path.parent.is_dir():
        raise WriteError(f"The folder {path.parent} does not exist. Create it, or choose another output.")
    if path.is_dir():
        raise FootprintError(f"{path} is a folder. Name a file as the output.")
    check_not_input(path, inputs)
    if path.exists() and not overwrite:
        raise OutputExistsError(f"{path} exists. Pass --overwrite to replace it.")


@contextmanager
def locked(lock_file: Path, seconds: float, when_busy: str) -> Iterator[None]:
    """Hold a lock between processes, waiting up to `seconds` for it. The system frees it when its holder dies."""
    # filelock takes 30 ms to load.
    import filelock

    lock = filelock.FileLock(lock_file, timeout=seconds)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise BusyError(when_busy) from error
    except OSError as error:
        raise WriteError(f"Cannot write in {lock_file.parent}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            lock_file.unlink()


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder that is removed with all that it holds."""
    # Not tempfile's, which is private: on Windows a file keeps those permissions when it is moved out.
    folder = parent / f".footprint-{secrets.token_hex(4)}"
    try:
        folder.mkdir()
    except OSError as error:
        raise WriteError(f"Cannot write in {parent}: {error.strerror}.") from error
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def staged(path: Path, drafts: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path to write. On success that file replaces `path`, and any written beside it move too."""
    with scratch_folder(drafts or path.parent) as folder:
        yield folder / path.name
        publish(folder, path)


def publish(folder: Path, path: Path, outdated: Sequence[Path] = ()) -> None:
    """Move a folder's files to their places beside `path`, and remove the `outdated` ones: all of that, or none.

    A file that is replaced hands on its permissions. A symbolic link stays, and the file that it names is replaced.
    """
    with ExitStack() as stack:
        scratch_in = cache(lambda parent: stack.enter_context(scratch_folder(parent)))
        moves = {}
        for draft in sorted(folder.iterdir(), key=lambda file: file.name == path.name):
            target = path.with_name(draft.name)
            if target.is_symlink():
                target = target.resolve()
            # os.replace works within one file system only, and the drafts may be on another.
            moves[target] = Path(shutil.move(draft, scratch_in(target.parent) / draft.name))
            with moves[target].open("r+b") as file:
                os.fsync(file.fileno())
            with suppress(OSError):
                shutil.copymode(target, moves[target])
        try:
            if len(moves) + len(outdated) > 1:
                _replace_together(moves, outdated, scratch_in)
            else:
                for target, draft in moves.items():
                    draft.replace(target)
        except OSError as error:
            raise WriteError(f"Cannot write {path}: {error.strerror}. Is it open in another program?") from error


def _replace_together(moves: dict[Path, Path], outdated: Sequence[Path], scratch_in: Callable[[Path], Path]) -> None:
    """Replace several files, and undo it all on a failure.

    The last target, which is the main file, leaves first and arrives last, so old and new files never open as one.
    """
    with ExitStack() as undo:
        for number, old in enumerate([*reversed(moves), *outdated]):
            with suppress(FileNotFoundError):
                aside = old.replace(scratch_in(old.parent) / f"{number}-{old.name}.old")
                undo.callback(aside.replace, old)
        for target, draft in moves.items():
            draft.replace(target)
            undo.callback(target.unlink)
        undo.pop_all()


@cache
def source_digest(*sources: Path) -> str:
    """A checksum of Python files and folders of them, as a cache key for what is derived from that code."""
    files = (file for source in sources for file in (sorted(source.glob("*.py")) if source.is_dir() else [source]))
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in files)):08x}"
