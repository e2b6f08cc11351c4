"""A recipe's card, and its sources ready to train and validate on."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache, cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from footprint_cli import __version__
from footprint_cli.datasets.example import Entry
from footprint_cli.datasets.folder import Split
from footprint_cli.datasets.source_settings import (
    AnySource,
    BoxSource,
    EmptySource,
    RoofOptSource,
    UnlabelledSource,
    WeakSource,
)
from footprint_cli.datasets.sources import source_entries
from footprint_cli.errors import FootprintError, require
from footprint_cli.model.card import DEVIATIONS, MEANS, STAGES, EADBFFNConfig, ModelCard, PolyRoofConfig, Trees
from footprint_cli.model.model_file import model_path, read_card
from footprint_cli.model.predictor import file_digest
from footprint_cli.training.cache import cached
from footprint_cli.training.checkpoint import DataFingerprint
from footprint_cli.training.crops import Crops, Samples
from footprint_cli.training.distributed import DistributedContext
from footprint_cli.training.objective import check_teacher
from footprint_cli.training.recipe import Recipe
from footprint_cli.training.registers import Registers
from footprint_cli.training.roof_crops import RoofCrops
from footprint_cli.training.teacher_cache import Teacher
from footprint_cli.training.validation import Validation
from footprint_cli.util.progress import Reporter

UNSPECIFIED = Recipe().licence


def _check(recipe: Recipe) -> None:
    config, sources = recipe.architecture, recipe.train + recipe.validation
    require(recipe.train, "There is nothing to train on. Pass --image and --labels, --dataset, or --recipe.")
    require(
        recipe.has_live_teacher or not recipe.augmentation.blend,
        "Blended crops have no labels, so they need a teacher at every step, not a stored one.",
    )
    is_weak = any(isinstance(source, WeakSource) for source in recipe.train)
    if is_weak or recipe.has_stored_teacher:
        require(recipe.inputs == "imagery", "A stored teacher, and imagery without outlines, do not go with heights.")
        require(not recipe.is_for_roofs, "A stored teacher, and imagery without outlines, teach no roof faces.")
    require(
        recipe.teacher or not any(isinstance(source, BoxSource | UnlabelledSource) for source in recipe.train),
        "Boxes and unlabelled imagery need a teacher. Pass --teacher or --from.",
    )
    require(
        not any(isinstance(source, WeakSource) for source in recipe.validation),
        "Validation needs outlines, so it takes no empty, boxed or unlabelled imagery.",
    )
    require(
        not all(isinstance(source, EmptySource) for source in recipe.train),
        "From empty imagery alone a model learns to find nothing. Add --unlabelled, or --image and --labels.",
    )
    require(isinstance(config, EADBFFNConfig) or not recipe.teacher, "Only EA-DBFFN can have a teacher.")
    require(
        not recipe.prune_to or (recipe.start_from and isinstance(config, EADBFFNConfig)),
        "prune_to narrows a trained EA-DBFFN. Name one with --from.",
    )
    require(
        not (isinstance(config, EADBFFNConfig) and config.inner_widths and recipe.imagenet and not recipe.start_from),
        "ImageNet's weights do not fit inner_widths. Train the full widths first, then use prune_to.",
    )
    require(
        recipe.crop_size % config.size_multiple == 0, f"The crop size must be a multiple of {config.size_multiple}."
    )
    if recipe.is_for_roofs:
        require(all(isinstance(one, RoofOptSource) for one in sources), "Roofs and buildings cannot be mixed in a run.")
        require(not isinstance(config, Trees), "Roof faces need ea-dbffn or polyroof.")
        require(recipe.inputs == "imagery", "RoofOpt has no heights to train on.")
    else:
        require(not isinstance(config, PolyRoofConfig), "PolyRoof learns roof faces. Pass --dataset roofopt.")
    if isinstance(config, Trees):
        require(not recipe.start_from, "Trees cannot be fine-tuned.")
        require(not recipe.max_minutes, "Trees have no schedule to fit into --max-minutes. Sample fewer `pixels`.")


def card_for(recipe: Recipe) -> ModelCard:
    _check(recipe)
    mean, std = (tuple(table[band] for band in recipe.bands) for table in (MEANS, DEVIATIONS))
    roof_size = recipe.crop_size * recipe.is_for_roofs
    card = ModelCard(
        recipe.architecture, recipe.resolution, recipe.bands, mean, std, roof_size, recipe.licence, recipe.credits
    )
    card = replace(card, natural_colour=recipe.natural_colour)
    if recipe.start_from:
        card = _fine_tuned(card, recipe)
    for teacher in filter(None, set(recipe.teachers)):
        check_teacher(teacher, card)
    parents = list(map(read_card, recipe.parent_models))
    credits = tuple(dict.fromkeys(credit for one in [*parents, card] for credit in one.credits))
    stated = [card.licence] if card.licence != UNSPECIFIED else [parent.licence for parent in parents]
    licence = "; ".join(dict.fromkeys(one for one in stated if one != UNSPECIFIED))
    return replace(card, credits=credits, licence=licence or UNSPECIFIED)


def _fine_tuned(card: ModelCard, recipe: Recipe) -> ModelCard:
    base = read_card(recipe.start_from)
    require(
        recipe.is_for_roofs or not base.roof_size,
        f"{recipe.start_from} finds roof faces, so it cannot learn buildings.",
    )
    require(
        recipe.bands[: len(base.bands)] == base.bands,
        f"{recipe.start_from} sees {', '.join(base.bands)}. Fine-tuning can add height, but take nothing away.",
    )
    config = base.architecture
    if pruning := recipe.prune_to:
        assert isinstance(config, EADBFFNConfig)
        wide, config = config, replace(config, inner_widths=pruning.inner_widths, width=pruning.width)
        require(
            config.width <= wide.width and all(config.inner_width(n) <= wide.inner_width(n) for n in range(STAGES)),
            f"{recipe.start_from} is already narrower than prune_to.",
        )
    return replace(card, architecture=config, resolution=base.resolution)


class TrainingData:
    """The examples of a recipe's sources. They are listed at once, and decoded by `prepared`."""

    def __init__(self, recipe: Recipe, card: ModelCard, root: Path) -> None:
        self.recipe, self.card, self.root = recipe, card, root
        self.sources = [self._entries(source, "train") for source in recipe.train]
        self._validation_sources = {
            source.name or f"validation {number}": source for number, source in enumerate(recipe.validation, 1)
        }
        self.held_out = {name: self._entries(source, "val") for name, source in self._validation_sources.items()}

    def _entries(self, source: AnySource, split: Split) -> list[Entry]:
        return source_entries(source, self.root, split, self.card.resolution, self.recipe.inputs)

    @property
    def files(self) -> list[Path]:
        """The images, and the files that the recipe names."""
        images = [entry.image for entries in [*self.sources, *self.held_out.values()] for entry in entries]
        named = [
            self.root / getattr(source, key)
            for source in self.recipe.train + self.recipe.validation
            for key in ("labels", "boxes", "labelled_area")
            if hasattr(source, key)
        ]
        return [*filter(None, images), *named, *self._models]

    @property
    def _models(self) -> list[Path]:
        return list(map(model_path, self.recipe.parent_models))

    @cached_property
    def fingerprint(self) -> DataFingerprint:
        entries = [(entry.name, entry.identity) for own in [*self.sources, *self.held_out.values()] for entry in own]
        digest = hashlib.sha256(repr([entries, list(map(file_digest, self._models))]).encode()).hexdigest()
        images = [str(entry.image.resolve()) for own in self.sources for entry in own if entry.image]
        return DataFingerprint(hashlib.sha256(repr(images).encode()).hexdigest(), __version__, digest)

    @contextmanager
    def prepared(
        self, work: Path, world: DistributedContext, progress: Reporter
    ) -> Iterator[tuple[Samples, Validation]]:
        """Decode the sources into `work`, unless they are there. Its files are unmapped on leaving."""
        recipe = self.recipe
        # Rank 0 fills the cache while the others wait.
        if not world.is_main:
            world.broadcast(0)
        registers = Registers(recipe, self.card, self.root, str(world.device), progress)
        with ExitStack() as stack:
            sources = map(registers.for_training, recipe.train, self.sources)
            stores = [stack.enter_context(closing(cached(entries, work, progress))) for entries in sources]
            for source, store in zip(recipe.train, stores, strict=True):
                if not store.scene_weights().any():
                    raise FootprintError(f"This source has no valid pixels: {source}.")
            if recipe.has_stored_teacher:
                teacher = cache(partial(Teacher, recipe=recipe, device=str(world.device)))
                stores = [
                    stack.enter_context(closing(teacher(model).labelled(store, progress)))
                    for model, store in zip(recipe.teachers, stores, strict=True)
                ]
            if world.is_main:
                world.broadcast(0)
            crops = (RoofCrops if recipe.is_for_roofs else Crops)(stores, recipe)
            held_out = {
                name: registers.for_validation(source, self.held_out[name])
                for name, source in self._validation_sources.items()
                if world.is_main
            }
            earlier = read_card(recipe.start_from).confidence if recipe.start_from else None
            yield crops, Validation(held_out, recipe.validation_megapixels, recipe.is_for_roofs, earlier)
