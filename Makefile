PYTHON ?= python3
BIN := .venv/bin
SPIKECLI := $(BIN)/spikecli
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal
INSTALLED := .venv/.installed

.PHONY: run test test-all install lint test-wheel test-slurm test-processors test-lowest bench
.PHONY: docs docs-pictures

run: $(INSTALLED)
	$(SPIKECLI) kernel=spiky_laplace rho=1e-3

test: $(INSTALLED)
	$(PYTEST) -m 'not slow and not slurm' $(TESTS)

test-all: $(INSTALLED)
	$(PYTEST) $(TESTS)

# The suite with the code of lesser x86 processors, which round differently. TESTS narrows it.
test-processors: $(INSTALLED)
	NUMBA_CPU_NAME=generic ATEN_CPU_CAPABILITY=default MKL_ENABLE_INSTRUCTIONS=SSE4_2 \
		$(PYTEST) $(TESTS)
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma ATEN_CPU_CAPABILITY=avx2 \
		MKL_ENABLE_INSTRUCTIONS=AVX2 $(PYTEST) $(TESTS)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, at build/site/index.html. A broken link or docstring fails it.
docs: $(INSTALLED)
	rm -rf build/site docs/reference/python
	$(BIN)/python -m sphinx --quiet --fail-on-warning docs build/site

# The Guide's pictures, from its own commands. NAMES="idea sweeps" narrows them to those pages.
docs-pictures: $(INSTALLED)
	$(BIN)/python docs/site/follow.py $(NAMES)

test-wheel: $(INSTALLED)
	bash tests/wheel.sh

# In an environment of its own, under build/. TESTS narrows it.
test-lowest:
	PYTHON=$(PYTHON) bash tests/lowest.sh $(TESTS)

test-slurm: $(INSTALLED)
	bash tests/slurm.sh $(BIN)/pytest -q -m slurm

# A missed target fails the command, but only after all the benchmarks have run.
bench: $(INSTALLED)
	status=0; for name in networks kernels operators images tuning reading margins wide paper; do \
		$(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

# The paper and the findings. Each target redoes only what is missing or out of date; see
# docs/findings/claims.md.
PAPER := $(BIN)/python -m spikecli.cli.paper
SHRINK := $(BIN)/python -m spikecli.paper.gallery outputs/paper docs/images
options = $(filter-out none,$(basename $(notdir $(wildcard conf/$(1)/*.yaml))))
FIGURES := $(call options,figure)
PRESETS := $(call options,preset)

.PHONY: paper paper-quick findings gallery findings-gallery $(FIGURES) $(PRESETS)

paper: $(INSTALLED)
	$(PAPER)

paper-quick: $(INSTALLED)
	$(PAPER) --quick

findings: $(INSTALLED)
	$(PAPER) --findings

$(FIGURES) $(PRESETS): $(INSTALLED)
	$(PAPER) $@

# The pictures show what was found, so a claim that fails does not hold them back. NAMES narrows them.
gallery: CHOSEN = $(or $(NAMES),$(FIGURES) theoremG5)
findings-gallery: CHOSEN = $(or $(NAMES),--findings)
gallery findings-gallery: $(INSTALLED)
	$(PAPER) $(CHOSEN) || test $$? = 3
	$(SHRINK) $(CHOSEN)
