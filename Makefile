PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
TESTS ?= --numprocesses 2 --dist loadfile

.PHONY: install demo test test-floors test-newest lint pictures model model-gpu peers bench bench-peers bench-large check-gpu

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	@echo "The demo runs on a generated town, not on real imagery."
	mkdir -p demo
	$(BIN)/python -m footprint_cli.synthetic demo/town.tif demo/truth.gpkg
	$(BIN)/footprint infer demo/town.tif -o demo/buildings.gpkg --overwrite
	$(BIN)/footprint preview demo/town.tif demo/buildings.gpkg -o demo/preview.png --overwrite

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest $(TESTS)

# The tests at both ends of what pyproject.toml allows: Python 3.11 with every floor, and 3.13 with the newest releases.
# They need micromamba, for the two Pythons. The oldest torch comes from PyPI, with about 3 GB of CUDA.
ENVIRONMENTS ?= runs/environments
CREATE := micromamba create --yes --quiet --override-channels --channel conda-forge

test-floors test-newest: test-%: $(ENVIRONMENTS)/%/.installed
	OMP_NUM_THREADS=1 $(<D)/bin/pytest $(TESTS)

$(ENVIRONMENTS)/floors/.installed: pyproject.toml
	test -d $(@D) || $(CREATE) --prefix $(abspath $(@D)) python=3.11 pip uv
	sed -n 's/^ *"\([a-z0-9_-]*\)[][a-z]*>=\([0-9.]*\).*/\1==\2/p' $< > $(@D)/floors.txt
	$(@D)/bin/uv pip install --quiet --python $(@D)/bin/python --constraint $(@D)/floors.txt --editable ".[test]"
	touch $@

$(ENVIRONMENTS)/newest/.installed: pyproject.toml
	test -d $(@D) || $(CREATE) --prefix $(abspath $(@D)) python=3.13 'pytorch=*=cpu*' pip uv
	$(@D)/bin/uv pip install --quiet --python $(@D)/bin/python --editable ".[test]"
	touch $@

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The manual's pictures. The outlines of a real place are redrawn only if DATA holds its image.
pictures: $(INSTALLED)
	$(BIN)/python docs/images/draw.py $(wildcard $(DATA)/drone/val/banepa-east.tif)

# Run it again to resume. models/README.md describes the data that DATA must hold.
DATA ?= data
CALIBRATE = $(BIN)/footprint calibrate --root "$(DATA)" --recipe models/buildings.toml --overwrite
LAST_PARENTS := --from runs/model/unlabelled.safetensors --teacher runs/model/views.safetensors
model: runs/model/towns.done
	$(BIN)/python models/average.py runs/model/mean.safetensors $(patsubst %,runs/model/%.safetensors,unlabelled unlabelled towns)
	cp runs/model/mean.safetensors models/buildings.safetensors
	$(BIN)/python models/make_cpu_models.py "$(DATA)" runs/model models/buildings.toml models/stages/towns.toml $(LAST_PARENTS)
	$(CALIBRATE) runs/model/mean.safetensors -o runs/model/calibrated.safetensors
	$(CALIBRATE) runs/model/calibrated.safetensors --quality best -o models/buildings.safetensors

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
runs/model/ground.done: AFTER = --from runs/model/views.safetensors --teacher runs/model/views.safetensors
runs/model/ground.done: runs/model/views.done
runs/model/unlabelled.done: AFTER = --from runs/model/ground.safetensors --teacher runs/model/ground.safetensors
runs/model/unlabelled.done: runs/model/ground.done
runs/model/towns.done: AFTER = $(LAST_PARENTS)
runs/model/towns.done: runs/model/unlabelled.done

# A new teacher and student from the bundled model, in under 30 minutes of one GPU. TRIAL=1 tries it at a tiny size.
GPU_RUN := runs/model-gpu$(if $(TRIAL),-trial)
BANEPA = $(DATA)/drone/val/banepa-east
model-gpu: $(GPU_RUN)/student.done
	$(BIN)/footprint infer "$(BANEPA).tif" --model $(GPU_RUN)/student.safetensors -o $(GPU_RUN)/banepa.gpkg --overwrite -v
	$(BIN)/footprint compare default $(GPU_RUN)/banepa.gpkg --image "$(BANEPA).tif" --truth "$(BANEPA).geojson" --min-area 5

$(GPU_RUN)/%.done: | $(INSTALLED)
	mkdir -p $(@D)
	$(BIN)/footprint train --root "$(DATA)" --recipe models/buildings.toml --recipe models/stages/unlabelled.toml \
		--recipe models/gpu/data.toml --recipe models/gpu/$*.toml $(if $(TRIAL),--recipe models/gpu/trial.toml) $(AFTER) -o $(@D)/$*.safetensors
	touch $@

$(GPU_RUN)/teacher.done: AFTER = --teacher default
$(GPU_RUN)/student.done: AFTER = --from default --teacher $(GPU_RUN)/teacher.safetensors
$(GPU_RUN)/student.done: $(GPU_RUN)/teacher.done

PEERS := runs/peers
peers: $(PEERS)/.installed

$(PEERS)/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $<
	$(PEERS)/bin/pip install --quiet --no-deps pytorch-segmentation-models-trainer==1.0.1
	FORCE_ONLY_CPU=1 $(PEERS)/bin/pip install --quiet --no-build-isolation torch-scatter
	touch $@

# This checkout beside release 0.1.0. CASES="city rural" chooses some. CITY, RURAL and SHEETS replace generated imagery.
bench: $(INSTALLED)
	$(BIN)/python benchmarks/against_release.py $(CASES) $(if $(CITY),--city "$(CITY)") \
		$(if $(RURAL),--rural "$(RURAL)") $(if $(SHEETS),--sheets "$(SHEETS)")

bench-peers: $(INSTALLED) peers
	$(BIN)/python benchmarks/against_peers.py $(PEERS)/bin/python "$(CITY)"

bench-large: $(INSTALLED)
	$(BIN)/python benchmarks/without_network.py "$(CITY)"
	$(BIN)/python benchmarks/county.py "$(CITY)"
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/loading.py
	$(BIN)/python benchmarks/heights.py
	$(BIN)/python benchmarks/solids.py
	$(BIN)/python benchmarks/postgis.py

# Checks and times everything on a card, on generated data. DEVICE=cpu TRIAL=1 tries the script at a tiny size.
DEVICE ?= cuda
check-gpu: $(INSTALLED)
	$(BIN)/python benchmarks/gpu_check.py $(DEVICE) $(if $(TRIAL),tiny)
