"""The folder beside an output that one run at a time works in."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from footprint_cli.errors import WriteError
from footprint_cli.util.files import locked, remove_if_empty

DRAFTS = "drafts"


def work_folder(output: Path) -> Path:
    return output.with_name(f"{output.name}.work")


@contextmanager
def workspace(output: Path, name: str = "") -> Iterator[Path]:
    """Lock the folder `OUTPUT.work` and yield it. It is removed afterwards, unless something was left in it.

    `name` is the output's in messages, if that is not its path.
    """
    folder = work_folder(output)
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise WriteError(f"Cannot write in {output.parent}: {error.strerror}.") from error
    busy = f"Another run is writing {name or output}. Wait for it, or choose another output."
    with ExitStack() as stack:
        stack.callback(remove_if_empty, folder)
        stack.enter_context(locked(folder / "lock", 0, busy))
        shutil.rmtree(folder / DRAFTS, ignore_errors=True)
        (folder / DRAFTS).mkdir()
        stack.callback(shutil.rmtree, folder / DRAFTS, ignore_errors=True)
        yield folder
