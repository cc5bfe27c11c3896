PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Keeps pyright from asking the network for a newer version of itself.
export PYRIGHT_PYTHON_IGNORE_WARNINGS := 1
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
PARALLEL := --numprocesses 3 --dist loadfile --no-loadscope-reorder
conda_python = "$$($(BIN)/python -c 'import asyncio, tests.support.conda as c; print(asyncio.run(c.$(1)()))')"

.PHONY: setup demo test lint generate docs

setup: $(VENV)/.dev

$(VENV)/.base: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: try make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	@touch $@

$(VENV)/.torch: $(VENV)/.base
	@$(BIN)/python tools/reuse_torch.py $(PYTHON) || $(PIP) --editable '.[demo]'
	@touch $@

$(VENV)/.dev: $(VENV)/.torch
	$(PIP) --editable '.[dev]'
	@touch $@

demo: $(VENV)/.torch
	$(BIN)/python -m operator run config/samples/pytorch-ddp.yaml

# The tests start the operator hundreds of times, and the slowest folders go first.
test: setup
	$(BIN)/python -m compileall -q api operator
	$(BIN)/python -m tests.isolated $(BIN)/python -m pytest $(PARALLEL) -m "not slow"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy examples/cronjob.py examples/website.py
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports

generate: setup
	$(BIN)/python -m tools.generate_kinds
	$(BIN)/python -m tools.generate

$(VENV)/.docs: $(VENV)/.base
	$(PIP) --editable '.[docs]'
	@touch $@

# Builds the manual as a site in build/site. A broken link or anchor fails it.
docs: $(VENV)/.docs
	$(BIN)/python -m tools.manual
	$(BIN)/zensical build --clean --strict

# The unit tests on the newest Python, which comes from conda-forge.
.venv-newest/.ready: $(VENV)/.base
	$(call conda_python,find_newest_python) -m venv --clear $(@D)
	$(PIP:$(VENV)/%=$(@D)/%) --editable '.[dev]'
	@touch $@

# Those and kubeloop's, with each dependency at its lower bound. Release 36 of kubernetes,
# which one test imports, would overwrite the files of kubernetes-asyncio.
.venv-oldest/.ready: pyproject.toml tools/lower_bounds.py
	$(PYTHON) -m venv --clear $(@D)
	$(PYTHON) tools/lower_bounds.py > $(@D)/constraints.txt
	$(@D)/bin/pip install --quiet --disable-pip-version-check --constraint $(@D)/constraints.txt \
		--editable . hypothesis 'kubernetes<36' numpy psutil pytest pytest-asyncio pytest-timeout pytest-xdist ruff
	@touch $@

.PHONY: test-newest test-oldest
test-newest: .venv-newest/.ready
	$(<D)/bin/python -m tests.isolated $(<D)/bin/python -m pytest $(PARALLEL) tests/unit

test-oldest: .venv-oldest/.ready
	$(<D)/bin/python -m tests.isolated $(<D)/bin/python -m pytest $(PARALLEL) \
		tests/integration/kubeloop tests/integration/envtest tests/integration/ui tests/unit

# JAX, TensorFlow, XGBoost and PaddlePaddle are large, so they have an environment of their own.
.venv-frameworks/.ready: tests/frameworks/requirements.txt pyproject.toml constraints.txt
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	$(PIP:$(VENV)/%=$(@D)/%) --editable . --requirement $<
	@touch $@

# So do Transformers, accelerate and Lightning. The model is fetched now, as the tests have no network.
.venv-recipes/.ready: tests/recipes/requirements.txt pyproject.toml constraints.txt
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	$(PIP:$(VENV)/%=$(@D)/%) packaging
	$(@D)/bin/python tools/reuse_torch.py $(PYTHON) || true
	$(PIP:$(VENV)/%=$(@D)/%) --editable '.[demo]' --requirement $<
	$(@D)/bin/hf download distilbert/distilgpt2 config.json generation_config.json model.safetensors \
		merges.txt tokenizer.json tokenizer_config.json vocab.json
	@touch $@

.PHONY: test-frameworks test-recipes
test-frameworks: .venv-frameworks/.ready test-recipes
	$(<D)/bin/python -m tests.isolated $(<D)/bin/python -m pytest tests/frameworks

test-recipes: .venv-recipes/.ready
	$(<D)/bin/python -m tests.isolated $(<D)/bin/python -m pytest tests/recipes

# Runs the operator beside the real Kueue, Volcano, scheduler-plugins and kube-controller-manager.
# CONTRIBUTING.md lists the variables that give their programs. A peer not given is skipped.
.PHONY: test-peers
test-peers: setup
	$(BIN)/python -m tests.isolated $(BIN)/python -m pytest tests/peers \
		tests/integration/scheduling/test_hpa_controller.py \
		tests/integration/scheduling/test_garbage_collection.py

# Installs the operator into the cluster that $KUBECONFIG names. The training image needs PyTorch.
# Some tests also need NODE_COMMAND or MPI_IMAGE, which CONTRIBUTING.md describes.
.PHONY: test-cluster
test-cluster: setup
	$(foreach name,KUBECONFIG OPERATOR_IMAGE TRAINING_IMAGE,$(if $($(name)),,$(error Set $(name))))
	TEST_KUBECONFIG="$$KUBECONFIG" $(BIN)/python -m pytest tests/cluster

# Upgrades from the first release, whose image is RELEASED_IMAGE. The cluster must have no CRD of ours.
.PHONY: test-upgrade
test-upgrade: setup
	$(foreach name,KUBECONFIG OPERATOR_IMAGE RELEASED_IMAGE TRAINING_IMAGE,$(if $($(name)),,$(error Set $(name))))
	TEST_KUBECONFIG="$$KUBECONFIG" $(BIN)/python -m pytest tests/upgrade

.PHONY: test-slow
test-slow: setup
	$(BIN)/python -m tests.isolated $(BIN)/python -m pytest $(PARALLEL) -m slow tests/chaos tests/e2e

# Needs chromium on the path, or in $CHROMIUM.
.PHONY: test-browser
test-browser: setup
	$(BIN)/python -m tests.isolated $(BIN)/python -m pytest tests/browser

# Tests the example operators as a stranger would: against the built wheel, in an empty environment.
.PHONY: test-example
test-example:
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(PYTHON) -m venv "$$scratch/venv" && \
	"$$scratch/venv/bin/pip" wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$$scratch" . && \
	"$$scratch/venv/bin/pip" install --quiet --disable-pip-version-check --constraint constraints.txt \
		"$$scratch"/*.whl cronsim pytest pytest-asyncio && \
	cp -R examples "$$scratch" && cd "$$scratch/examples" && ../venv/bin/pytest

# Installs a built wheel, and the last commit by its git URL, each into an empty environment.
.PHONY: test-install
test-install: setup
	$(BIN)/python -m pytest tests/install

# The image's Python is built with PGO and LTO. Many others are not, and would measure a slower operator.
BENCH := .venv-bench/bin/python
.venv-bench/.ready: $(VENV)/.base
	$(call conda_python,find_optimized_python) -m venv --clear $(@D)
	$(PIP:$(VENV)/%=$(@D)/%) --editable '.[dev,bench]'
	@touch $@

# Timings mean something only on a machine that is otherwise idle. Linux only.
# It rewrites the figures of docs/performance.md, which describes the variables for the peers.
.PHONY: bench bench-operations soak
bench: .venv-bench/.ready
	$(BENCH) -m compileall -q api operator examples tests/bench
	$(BENCH) -m tests.bench.operator_speed --json build/bench.json \
		--peer "$$TRAINING_OPERATOR" --example-peer "$$CONTROLLER_RUNTIME" \
		$(if $(TRAINING_OPERATOR_CRDS),--peer-crds "$$TRAINING_OPERATOR_CRDS")
	$(BENCH) -m tools.performance_page build/bench.json

bench-operations: setup
	$(BIN)/python -m tests.bench.availability
	$(BIN)/python -m tests.bench.autoscaler_speed
	$(BIN)/python -m tests.bench.autoscaler_simulation

# Times restarts in the cluster that $KUBECONFIG names, with the images of test-cluster.
.PHONY: bench-recovery
bench-recovery: setup
	$(foreach name,KUBECONFIG OPERATOR_IMAGE TRAINING_IMAGE,$(if $($(name)),,$(error Set $(name))))
	TEST_KUBECONFIG="$$KUBECONFIG" $(BIN)/python -m tests.bench.recovery \
		--json build/recovery.json $(if $(ROUNDS),--rounds $(ROUNDS)) $(ROWS)

SEED ?= 1
soak: setup
	$(BIN)/python -m tests.chaos.run --seed $(SEED) --jobs 5000 --seconds 1200
