"""From a preset, recipe files and options to one recipe."""

from pathlib import Path
from typing import Any, get_args

import msgspec

from footprint_cli.core.settings import Arch
from footprint_cli.errors import FootprintError, require
from footprint_cli.model.card import (
    INPUT_BANDS,
    PRESETS,
    Credit,
    LightGBM,
    PolyRoofConfig,
    RandomForest,
    Trees,
    XGBoost,
)
from footprint_cli.model.model_file import read_card
from footprint_cli.training.recipe import Augmentation, LossWeights, Recipe, Targets
from footprint_cli.util.files import parsing

Changes = dict[str, Any]

RECIPES = {
    # Party walls come from the edge map alone, and corners from the field, so both count for more than in the paper.
    "compact": Recipe(
        losses=LossWeights(
            edge=7, align=2, align90=0.4, dice=0.5, interior_field=0.1, edge_field=0.1, interior_edge=0.1
        )
    ),
    "paper": Recipe(
        architecture=PRESETS["paper"],
        epochs=150,
        batch_size=2,
        crop_size=512,
        steps_per_epoch=0,
        learning_rate=1e-3,
        scale_rate=True,
        schedule="exponential",
        optimiser="adam",
        weight_decay=0,
        averaging=0,
        augmentation=Augmentation(haze=0, stretch=0, coarse=0, blocky=0, jpeg=0, shadow=0, seam=0, collar=0, paste=0),
        targets=Targets(edge_width=4, balance_classes=True, gap_weight=50, gap_width=10),
    ),
}
POLYROOF: dict[str, Changes] = {
    "compact": {"architecture": PolyRoofConfig(), "learning_rate": 3e-3, "losses": {"interior": 2}},
    "paper": {
        "architecture": PolyRoofConfig((64, 128, 256, 512, 1024), 1, 2, graph_heads=8, graph_layers=6),
        "batch_size": 8,
        "learning_rate": 2e-4,
        "scale_rate": False,
        "schedule": "cosine",
        "losses": {"interior": 2, "edge": 7},
    },
}
TREES: dict[str, Trees] = {config.name: config for config in (RandomForest(), XGBoost(), LightGBM())}
UNCHANGED_PIXELS: Changes = {"augmentation": dict.fromkeys(Augmentation.__struct_fields__, 0) | {"scale": 1}}
ROOFS: Changes = {
    "resolution": 0.075,
    "epochs": 12,
    "learning_rate": 2e-3,
    "augmentation": {"scale": 1.12, "coarse": 0.08, "blocky": 0.02, "blur": 0.1, "haze": 0.04, "grey": 0.03},
    "targets": {"gap_weight": 0, "balance_classes": False},
    "losses": {"interior": 4, "edge": 10, "ramp_epochs": 3},
    "licence": "CC BY-NC 4.0: non-commercial use only",
    "credits": [Credit("RoofOpt (Ren et al. 2021)", "CC BY-NC 4.0")],
}
FINE_TUNING: Changes = {"epochs": 10, "steps_per_epoch": 150, "learning_rate": 3e-4, "losses": {"ramp_epochs": 0}}


def data_settings(dataset: str | None, root: Path, scene: Changes, **reading: Any) -> Changes:
    """The sources for a data set and for a user's own scene, each with its validation split."""
    require(
        dataset or scene or not reading,
        "--src-crs, --res, --bands and --stretch need --image or --dataset. In a recipe, give them to the source.",
    )
    source = {"dataset": dataset} | (reading if dataset == "folder" or not scene else {})
    train = [source] if dataset else []
    has_split = dataset and (dataset != "folder" or ((root / "val").is_dir() and (root / "train").is_dir()))
    validation = [source | {"name": f"{dataset} val"}] if has_split else []
    if scene:
        source = scene | reading | {"dataset": "scene"}
        train.append(source | {"part": "kept"})
        validation.append(source | {"part": "held-out", "name": "the held-out strip"})
    return {"train": train, "validation": validation} if train else {}


def read_recipe(path: Path) -> Changes:
    with parsing(f"the recipe {path}"):
        return msgspec.toml.decode(path.read_text("utf-8-sig"))


def merged(*changes: Changes) -> Changes:
    """Each set of changes laid over those before it, key by key within a section."""
    settings: Changes = {}
    for change in changes:
        for key, value in change.items():
            merges = isinstance(value, dict) and isinstance(settings.get(key), dict)
            settings[key] = settings[key] | value if merges else value
    return settings


def _defaults(preset: str, asked: Changes) -> list[Changes]:
    """What the data, the architecture and fine-tuning change in a preset."""
    config, sources = asked.get("architecture"), asked.get("train")
    arch = config.get("arch") if isinstance(config, dict) else None
    require(arch in (None, *get_args(Arch)), f"The architecture must be one of: {', '.join(get_args(Arch))}.")
    layers = []
    kinds = [one.get("dataset") for one in sources if isinstance(one, dict)] if isinstance(sources, list) else []
    if ("boxes" in kinds or "unlabelled" in kinds) and not asked.get("teacher"):
        # A teacher that nobody named labels only what has no outlines.
        layers.append({"teacher": asked.get("start_from") or "default", "pseudo_labels": {"share": 0}})
    if "roofopt" in kinds:
        layers.append(ROOFS | ({"crop_size": 256} if preset == "paper" else {}))
    if arch == "polyroof":
        layers.append(POLYROOF[preset])
    elif arch in TREES:
        layers += [{"architecture": TREES[arch]}, UNCHANGED_PIXELS]
    if start := asked.get("start_from"):
        if fixed := [key for key in ("architecture", "resolution") if key in asked]:
            raise FootprintError(f"A fine-tuned model keeps its {fixed[0]}. Leave that setting out, or --from.")
        card = read_card(str(start))
        inputs = next(name for name, bands in INPUT_BANDS.items() if bands == card.bands)
        size = {"crop_size": card.roof_size} if card.roof_size else {}
        layers.append(FINE_TUNING | {"architecture": card.architecture, "inputs": inputs} | size)
    return layers


def build_recipe(preset: str, *changes: Changes) -> Recipe:
    """Lay each set of changes over the preset, key by key within a section."""
    if preset not in RECIPES:
        raise FootprintError(f"Unknown preset '{preset}'. Choose among: {', '.join(RECIPES)}.")
    asked = merged(*changes)
    # An architecture that is still a struct replaces the one before it whole.
    defaults = merged(msgspec.to_builtins(RECIPES[preset]), *_defaults(preset, asked))
    try:
        return msgspec.convert(merged(msgspec.to_builtins(defaults), asked), Recipe)
    except msgspec.ValidationError as error:
        raise FootprintError(f"Invalid training setting: {error}.") from error
