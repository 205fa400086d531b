# Each target builds the environment that it needs under .envs/.
PYTHON ?= python3
ENVS := $(CURDIR)/.envs
EXAMPLE := $(ENVS)/example
DEV := $(ENVS)/dev
# rpy2 finds R through R_HOME.
RUN := R_HOME="$(DEV)/lib/R" "$(DEV)/bin/python" -m
BUILD_INPUTS := pyproject.toml setup.py $(wildcard ext/*)

.PHONY: example test lint docs bench study clean
.PHONY: sanitize test-clang test-plain-c test-old-cpu test-install test-oldest test-newest

example: .envs/example.built
	"$(EXAMPLE)/bin/python" examples/wages.py

test: .envs/dev.built
	$(RUN) pytest

sanitize: .envs/dev.built
	scripts/check_kernels.sh "$(DEV)/bin/python" sanitize

test-clang test-plain-c test-old-cpu: test-%: .envs/dev.built
	scripts/check_kernels.sh "$(DEV)/bin/python" $*

test-install:
	$(PYTHON) scripts/check_install.py routes

test-oldest test-newest: test-%:
	$(PYTHON) scripts/check_install.py $*

lint: .envs/dev.built
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	PATH="$(DEV)/bin:$$PATH" cython-lint ext/*.pyx ext/*.pxd ext/*.pxi
	$(RUN) mypy
	"$(DEV)/bin/lint-imports"

docs: .envs/dev.built
	$(RUN) mkdocs build

bench: .envs/dev.built
	$(RUN) pip install --quiet --root-user-action=ignore --editable ".[dev,bench]"
	$(RUN) benchmarks.online_plm
	$(RUN) benchmarks.incremental_ols
	$(RUN) benchmarks.gam
	$(RUN) benchmarks.modal_plm
	$(RUN) benchmarks.subsampling
	$(RUN) benchmarks.bayesian_plm
	$(RUN) benchmarks.larger_than_memory
	$(RUN) benchmarks.cluster
	$(RUN) benchmarks.accuracy
	$(RUN) benchmarks.wide --again
	$(RUN) benchmarks.wide.report

study: .envs/dev.built
	$(RUN) benchmarks.study

clean:
	rm -rf .envs build plmx.egg-info plmx/_ext/*.so

.envs/example.built: $(BUILD_INPUTS) $(shell find plmx -name '*.py')
	$(PYTHON) -m venv "$(EXAMPLE)"
	"$(EXAMPLE)/bin/python" -m pip install --quiet ".[examples]"
	touch $@

.envs/r.built: scripts/make_r_env.py
	rm -rf "$(DEV)"
	$(PYTHON) -m venv "$(ENVS)/rattler"
	"$(ENVS)/rattler/bin/python" -m pip install --quiet py-rattler
	"$(ENVS)/rattler/bin/python" scripts/make_r_env.py "$(DEV)"
	touch $@

.envs/dev.built: .envs/r.built $(BUILD_INPUTS)
	$(RUN) pip install --quiet --root-user-action=ignore --editable ".[dev]"
	touch $@
