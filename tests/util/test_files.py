"""How outputs take their places."""

import os
import stat

import numpy as np
import pytest
from windows_rules import windows_rules

from footprint_cli.errors import FootprintError
from footprint_cli.util.files import check_output, staged
from footprint_cli.util.workspace import workspace


@pytest.mark.parametrize("hold", [lambda path: path.open("rb"), lambda path: np.memmap(path, mode="r")._mmap])
@pytest.mark.parametrize("held", ["a.shp", "a.dbf"])
def test_a_set_of_files_stays_as_it_was_if_one_is_in_use(tmp_path, hold, held):
    old = {"a.shp": "old", "a.dbf": "old too"}
    for name, text in old.items():
        (tmp_path / name).write_text(text)
    with windows_rules() as refused, hold(tmp_path / held):
        with pytest.raises(FootprintError, match="open in another program"), staged(tmp_path / "a.shp") as draft:
            for suffix in (".shp", ".dbf", ".prj"):
                draft.with_suffix(suffix).write_text("new")
        assert refused.pop().endswith(held)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == old


def test_an_output_keeps_its_link_and_permissions_and_is_not_drafted_in_private(tmp_path):
    (real := tmp_path / "real.txt").write_text("old")
    real.chmod(0o660)
    (link := tmp_path / "link.txt").symlink_to(real)
    (usual := tmp_path / "usual").mkdir()
    with staged(link) as draft:
        assert draft.parent.stat().st_mode == usual.stat().st_mode
        draft.write_text("new")
    assert link.is_symlink() and real.read_text() == "new" and stat.S_IMODE(real.stat().st_mode) == 0o660


def test_an_input_is_no_output_under_any_name(tmp_path):
    (source := tmp_path / "a.png").touch()
    (tmp_path / "soft.png").symlink_to(source)
    os.link(source, tmp_path / "hard.png")
    for name in ("a.png", "soft.png", "hard.png"):
        with pytest.raises(FootprintError, match="also an input"):
            check_output(tmp_path / name, True, [None, "https://example.org/" + "a" * 5000, source])


def test_a_work_folder_has_one_holder_and_goes_once_its_lock_is_closed(tmp_path):
    with windows_rules(), workspace(tmp_path / "out") as folder:
        with pytest.raises(FootprintError, match="Another run"), workspace(tmp_path / "out"):
            pass
        assert (folder / "drafts").is_dir()
    assert not list(tmp_path.iterdir())
