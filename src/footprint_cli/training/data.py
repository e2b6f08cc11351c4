"""A recipe's card, and its sources ready to train and validate on."""

from pathlib import Path

from msgspec.structs import replace

from footprint_cli.card import DEVIATIONS, MEANS, Architecture, ModelCard, PolyRoofDesign, Trees
from footprint_cli.datasets.sources import source_entries
from footprint_cli.errors import FootprintError, require
from footprint_cli.headers import read_card
from footprint_cli.progress import Reporter
from footprint_cli.recipe import Recipe, RoofOptSource
from footprint_cli.training.cache import cached
from footprint_cli.training.crops import Crops, Samples
from footprint_cli.training.roof_crops import RoofCrops
from footprint_cli.training.team import Team
from footprint_cli.training.validation import Validation


def _check(recipe: Recipe) -> None:
    design, sources = recipe.architecture, recipe.train + recipe.validation
    require(recipe.train, "There is nothing to train on. Pass --image and --labels, --dataset, or --recipe.")
    require(recipe.teacher or not recipe.augmentation.blend, "Blended crops have no labels, so they need a teacher.")
    require(isinstance(design, Architecture) or not recipe.teacher, "Only EA-DBFFN can have a teacher.")
    require(
        recipe.crop_size % design.size_multiple == 0, f"The crop size must be a multiple of {design.size_multiple}."
    )
    if recipe.is_for_roofs:
        require(all(isinstance(one, RoofOptSource) for one in sources), "Roofs and buildings cannot be mixed in a run.")
        require(not isinstance(design, Trees), "Roof faces need ea-dbffn or polyroof.")
        require(recipe.inputs == "imagery", "RoofOpt has no heights to train on.")
    else:
        require(not isinstance(design, PolyRoofDesign), "PolyRoof learns roof faces. Pass --dataset roofopt.")
    if isinstance(design, Trees):
        require(not recipe.start_from, "Trees cannot be fine-tuned.")
        require(not recipe.max_minutes, "Trees have no schedule to fit into --max-minutes. Sample fewer `pixels`.")


def card_for(recipe: Recipe) -> ModelCard:
    _check(recipe)
    mean, std = (tuple(table[band] for band in recipe.bands) for table in (MEANS, DEVIATIONS))
    roof_size = recipe.crop_size * recipe.is_for_roofs
    card = ModelCard(
        recipe.architecture, recipe.resolution, recipe.bands, mean, std, roof_size, recipe.licence, recipe.credits
    )
    if not recipe.start_from:
        return card
    base = read_card(recipe.start_from)
    require(
        recipe.is_for_roofs or not base.roof_size,
        f"{recipe.start_from} finds roof faces, so it cannot learn buildings.",
    )
    require(
        recipe.bands[: len(base.bands)] == base.bands,
        f"{recipe.start_from} sees {', '.join(base.bands)}. Fine-tuning can add height, but take nothing away.",
    )
    credits = tuple(dict.fromkeys(base.credits + recipe.credits))
    return replace(card, architecture=base.architecture, resolution=base.resolution, credits=credits)


def prepare(
    recipe: Recipe, card: ModelCard, root: Path, work: Path, team: Team, progress: Reporter
) -> tuple[Samples, Validation]:
    listed = [source_entries(source, root, "train", card.resolution, recipe.inputs) for source in recipe.train]
    held_out = {
        source.name or f"validation {number}": source_entries(source, root, "val", card.resolution, recipe.inputs)
        for number, source in enumerate(recipe.validation if team.leads else (), 1)
    }
    # The leader fills the cache while the others wait.
    if not team.leads:
        team.leaders(0)
    stores = [cached(entries, work, progress) for entries in listed]
    if team.leads:
        team.leaders(0)
    for source, store in zip(recipe.train, stores, strict=True):
        if not store.scenes["appeal"].any():
            raise FootprintError(f"This source has no valid pixels: {source}.")
    crops = (RoofCrops if recipe.is_for_roofs else Crops)(stores, recipe)
    return crops, Validation(held_out, recipe.validation_megapixels, recipe.is_for_roofs)
