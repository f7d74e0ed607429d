PYTHON ?= python$(file < .python-version)
PLATFORM ?= jackal
SEED ?= 0
WORLDS ?= 0:300:3
TRIALS ?= 3
ROBOT ?= isaac

BIN := .venv/bin
READY := .venv/.ready
POLICY_OUT = $(or $(OUT),runs/$(PLATFORM)-seed$(SEED))
OUT_OPTION = $(if $(OUT),--out "$(OUT)")
# `train-policy` points this link at each policy that it finishes.
NEWEST := runs/newest-jackal
POLICY ?= $(if $(wildcard $(NEWEST)/policy.safetensors),$(shell readlink $(NEWEST)),shipped)

.PHONY: help demo train-policy barn-eval sim-sessions test lint bench tensorboard

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{ printf "make %-14s%s\n", $$1, $$2 }'

demo: $(READY) ## The whole loop on the built-in robot [OUT=]
	$(BIN)/eida demo $(OUT_OPTION)

train-policy: $(READY) ## Fit the recordings in data/, then train [PLATFORM= SEED= OUT=]
	$(BIN)/eida fit "data/$(PLATFORM)" --platform "$(PLATFORM)" --seed $(SEED) --out "$(POLICY_OUT)/dynamics"
	$(BIN)/eida train --platform "$(PLATFORM)" --dynamics "$(POLICY_OUT)/dynamics" --seed $(SEED) --out "$(POLICY_OUT)"
	@mkdir -p runs && ln -sfn "$$(cd "$(POLICY_OUT)" && pwd)" "runs/newest-$(PLATFORM)"

barn-eval: $(READY) ## Score the newest Jackal policy, else the shipped one [POLICY= WORLDS= TRIALS= OUT=]
	$(BIN)/eida evaluate "$(POLICY)" --worlds "$(WORLDS)" --trials $(TRIALS) $(OUT_OPTION)

sim-sessions: $(READY) ## Compare calibration methods on a walking B2 [SESSIONS= ROBOT= OUT=]
	$(BIN)/eida study calibration --platform b2 --robot "$(ROBOT)" $(if $(SESSIONS),--sessions $(SESSIONS)) $(OUT_OPTION)

test: $(READY) ## Run the tests, installing the simulators and ROS on first use
	@# The kernels compile once here, side by side, not in every worker and within a ROS test's timeout.
	$(BIN)/python -c "import eida; eida.train_policy('jackal', 'nominal', transition_count=12_000)" & \
		$(BIN)/python -c "import eida; eida.SafeController('shipped')" && wait $$!
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile

lint: $(READY) ## Check style, types and the direction of imports
	$(BIN)/ruff check . && $(BIN)/ruff format --check . && $(BIN)/mypy && $(BIN)/lint-imports

bench: $(READY) ## Time eida beside its peers
	$(BIN)/pip install --quiet --editable ".[bench]" && $(BIN)/python -m benchmarks

tensorboard: $(READY) ## Watch the learning curves under runs/
	$(BIN)/tensorboard --logdir runs --host 127.0.0.1

# Without an NVIDIA GPU, torch's CPU build saves several gigabytes. It is taken from wherever pip already
# finds one, else from PyTorch's own index; failing both, the last line installs the ordinary build.
TORCH := torch==2.16.0
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	command -v nvidia-smi >/dev/null || $(BIN)/pip install --quiet "$(TORCH)+cpu" 2>/dev/null \
		|| $(BIN)/pip install --quiet --no-deps "$(TORCH)" --index-url https://download.pytorch.org/whl/cpu || true
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@
