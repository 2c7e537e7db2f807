PYTHON ?= python3
VENV ?= .venv
# To choose a build of torch: make test TORCH=torch==2.13.0
TORCH ?= torch
# The oldest torch that pyproject.toml admits, which `make test-oldest` installs apart.
OLDEST_TORCH := torch==2.9.*
OLDEST_VENV ?= .venv-oldest
# `make compilers` installs apart too. It judges each compiler on ORIGINALS, which may be any folder of samples.
COMPILERS_VENV ?= .venv-compilers
ORIGINALS ?= samples
COMPILERS ?= inductor turbine_cpu $(patsubst %,examples/compilers/%_backend.py:backend,openvino onnxruntime tvm hidet)
HIDET := hidet==0.6.1
BIN := $(VENV)/bin
STATIC_MODELS := batch_norm_cnn masked_encoder rotary_decoder mask_decoder fourier_mixer graph_convolution \
	loud_feed_forward

.PHONY: demo test pytest test-oldest test-gpu compilers lint samples picture

demo: $(VENV)/installed
	$(BIN)/graphnet convert samples/ --dtype bf16 --dtype fp16

test: lint pytest

pytest: $(VENV)/installed-dev
	$(BIN)/python -m compileall -q graphnet_cli  # or each process that a test starts may compile it again
	$(BIN)/pytest -m "not cuda" --numprocesses auto --maxprocesses 4 --dist loadfile

test-oldest:
	$(MAKE) pytest VENV="$(OLDEST_VENV)" TORCH="$(OLDEST_TORCH)"

test-gpu: $(VENV)/installed-dev
	$(BIN)/pip install --quiet "$(TORCH)" $(HIDET)
	$(BIN)/python benchmarks/gpu.py

# Status 1 only says that a sample or a compiler has failed, which is what the reports are for.
compilers: $(COMPILERS_VENV)/installed-compilers
	$(COMPILERS_VENV)/bin/graphnet convert $(ORIGINALS) --dtype bf16 --dtype fp16 --out graphnet-out/half || [ $$? = 1 ]
	$(COMPILERS_VENV)/bin/graphnet validate graphnet-out/half --against $(ORIGINALS) --device cpu \
		$(addprefix --compiler ,$(COMPILERS)) --out graphnet-out/compilers \
		--json graphnet-out/compilers.json --html graphnet-out/compilers.html || [ $$? = 1 ]

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	! grep -rnE '^ *(from|import) torch.*[. ]_' graphnet_cli --include='*.py' --exclude-dir=torch_private \
		| grep -vE '_pytree|_python_dispatch'

samples: $(VENV)/installed
	for model in $(STATIC_MODELS); do $(BIN)/graphnet capture examples/models.py:$$model --out samples/$$model || exit; done
	$(BIN)/graphnet capture examples/models.py:dynamic_decoder --out samples/dynamic_decoder --dynamic

picture: $(VENV)/installed
	$(BIN)/python docs/picture.py

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "$(TORCH)" --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[dev,ray]"
	touch $@

# OpenVINO's only other dependency is its telemetry. ONNX Runtime's is switched off in its adapter.
$(COMPILERS_VENV)/installed-compilers: pyproject.toml
	$(PYTHON) -m venv $(COMPILERS_VENV)
	$(COMPILERS_VENV)/bin/pip install --quiet "$(TORCH)" --editable . apache-tvm iree-turbine onnxruntime onnxscript $(HIDET)
	$(COMPILERS_VENV)/bin/pip install --quiet --no-deps openvino
	touch $@
