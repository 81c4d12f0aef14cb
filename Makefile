PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
# Real data is not in the repository. Without it, `bench` leaves out what needs it.
DATA ?= ../shared/data

.PHONY: demo test test-properties format bench pictures

demo: .venv/base
	$(BIN)/weldsight demo

test: .venv/dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q src
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# Each property test with thousands of random examples.
test-properties: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto -m hypothesis --hypothesis-profile thorough

format: .venv/dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: .venv/dev
	$(BIN)/python benchmarks/stripe_speed.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/stripe_accuracy.py
	$(BIN)/python benchmarks/second_stripe.py
	$(BIN)/python benchmarks/seam_speed.py
	$(BIN)/python benchmarks/seam_accuracy.py
	$(BIN)/python benchmarks/closed_butt.py $(if $(wildcard $(DATA)),--data $(DATA))
	$(BIN)/python benchmarks/seam_following.py
	$(BIN)/python benchmarks/scan_path.py
	$(BIN)/python benchmarks/rsi_motion.py
	$(BIN)/python benchmarks/live_cell.py
	$(BIN)/python benchmarks/calibration.py
	$(BIN)/python benchmarks/stereo_sizes.py
	$(BIN)/python benchmarks/bead_accuracy.py
	$(BIN)/python benchmarks/inspection.py
	$(BIN)/python benchmarks/image_quality.py
ifneq ($(wildcard $(DATA)),)
	$(BIN)/python benchmarks/seam_real.py $(DATA)/stripe
	$(BIN)/python benchmarks/live_tracking.py --data $(DATA)
	$(BIN)/python benchmarks/photo_quality.py $(DATA)
	$(BIN)/python benchmarks/defect_accuracy.py --data $(DATA)/weld-defects
	$(BIN)/python benchmarks/stereo_matching.py --real $(DATA)/stereo/middlebury
endif

pictures: demo
	$(BIN)/python docs/pictures.py out/weldsight-demo.html

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/base
