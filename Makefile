PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint model peers bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	@echo "The demo runs on a generated town, not on real imagery."
	mkdir -p demo
	$(BIN)/python -m footprint_cli.towns demo/town.tif demo/truth.gpkg
	$(BIN)/footprint infer demo/town.tif -o demo/buildings.gpkg --overwrite
	$(BIN)/footprint preview demo/town.tif demo/buildings.gpkg -o demo/preview.png --overwrite

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Run it again to resume. models/README.md describes the data that DATA must hold.
DATA ?= data
model: runs/model/views.done
	cp runs/model/views.safetensors models/buildings.safetensors

runs/model/%.done: | $(INSTALLED)
	mkdir -p runs/model
	$(BIN)/footprint train --root "$(DATA)" --recipe models/buildings.toml --recipe models/stages/$*.toml $(AFTER) \
		-o runs/model/$*.safetensors
	touch $@

runs/model/teacher.done: AFTER =
runs/model/student.done: AFTER = --teacher runs/model/teacher.safetensors
runs/model/student.done: runs/model/teacher.done
runs/model/seams.done: AFTER = --from runs/model/student.safetensors
runs/model/seams.done: runs/model/student.done
runs/model/views.done: AFTER = --from runs/model/seams.safetensors --teacher runs/model/seams.safetensors
runs/model/views.done: runs/model/seams.done

PEERS := runs/peers
peers: $(PEERS)/.installed

$(PEERS)/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $<
	$(PEERS)/bin/pip install --quiet --no-deps pytorch-segmentation-models-trainer==1.0.1
	FORCE_ONLY_CPU=1 $(PEERS)/bin/pip install --quiet --no-build-isolation torch-scatter
	touch $@

# IMAGE=city.tif times that file instead of a generated town.
bench: $(INSTALLED) peers
	$(BIN)/python benchmarks/against_peers.py $(PEERS)/bin/python "$(IMAGE)"
	$(BIN)/python benchmarks/county.py "$(IMAGE)"
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/loading.py
	$(BIN)/python benchmarks/heights.py
