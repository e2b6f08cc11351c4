"""What can become of a building, and the names in the layer that says so."""

UNCHANGED, MODIFIED, SPLIT, MERGED, NEW, DEMOLISHED, NOT_CHECKED = KINDS = (
    "unchanged",
    "modified",
    "split",
    "merged",
    "new",
    "demolished",
    "not_checked",
)
CHANGES = (MODIFIED, SPLIT, MERGED, NEW, DEMOLISHED)
"""The kinds that a clerk accepts or not."""
ADDED, REMOVED = "added", "removed"

LAYER, PARTS_LAYER = "changes", "changed_parts"
OWN_FIELDS = (
    "change",
    "current",
    "iou",
    "old_fid",
    "new_fid",
    "priority",
    "changed_m2",
    "accept",
    "remark",
    "old_check",
)
"""None is too long for a Shapefile."""


def names_among_changes(register_fields: list[str]) -> dict[str, str]:
    """Each of the register's fields in the layer of changes. A name that is taken gains `old_`."""
    names, taken = {}, {*OWN_FIELDS, "fid", "geom"}
    for field in register_fields:
        name = field
        while name.lower() in taken:
            name = f"old_{name}"
        taken.add(name.lower())
        names[field] = name
    return names
