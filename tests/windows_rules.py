"""Windows refuses to replace or remove a file that is open or mapped. This enforces that on Linux, through /proc.

It sees what Python moves and removes, and what any library in the process has open.
As a script, it runs the command line under the rule.
"""

import errno
import os
import sys
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

_watchers = []


def _in_use():
    mappings = (line.split(maxsplit=5) for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines())
    names = {fields[5] for fields in mappings if len(fields) == 6}
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            # shutil.rmtree holds folders open here, and not on Windows.
            if descriptor.is_file():
                names.add(str(descriptor.readlink()))
    return names


def _audit(event, arguments):
    if not _watchers or event not in ("os.remove", "os.rename"):
        return
    # filelock has other code for Windows.
    if any(frame.f_globals.get("__name__") == "filelock._unix" for frame, _ in traceback.walk_stack(sys._getframe())):
        return
    half = len(arguments) // 2
    for name, folder in zip(arguments[:half], arguments[half:], strict=True):
        path = Path("." if folder in (None, -1) else f"/proc/self/fd/{folder}", os.fsdecode(name))
        path = path.parent.resolve() / path.name
        if any(Path(used).is_relative_to(path) for used in _in_use()):
            _watchers[-1].append(f"{event} {path}")
            raise PermissionError(errno.EACCES, "The file is being used by another process", str(path))


sys.addaudithook(_audit)


@contextmanager
def windows_rules():
    """Such a call raises PermissionError, and fails the test even if that is caught. A test may clear the list."""
    _watchers.append(refused := [])
    try:
        yield refused
    finally:
        _watchers.pop()
        assert not refused, f"Windows would refuse: {refused}"


if __name__ == "__main__":
    from footprint_cli.cli import main

    with windows_rules():
        main()
