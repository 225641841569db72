PYTHON ?= python3
BIN := .venv/bin
PLAIN_TESTS := tests/core tests/trackers tests/tracklets tests/metrics tests/offline tests/test_rle.py \
	$(addprefix tests/io/test_,dataset.py files.py other_tools.py payloads.py) \
	$(addprefix tests/analysis/test_,edit.py events.py measure.py) tests/pipeline/test_config.py

.PHONY: demo test test-lowest test-plain-numba lint

demo: .venv/video
	$(BIN)/trackline demo

test: .venv/test
	$(BIN)/pytest -n 2 --dist loadfile

# The plain install, on the lowest versions that pyproject.toml declares. It leaves out three slow compilations.
test-lowest: .venv-lowest/ready
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-lowest/numba .venv-lowest/bin/pytest -q -p no:cacheprovider $(PLAIN_TESTS) \
		--ignore tests/trackers/test_shapes.py -k "not embeddings and not particle"

# The path for untested versions of Numba, which uses only its public API.
test-plain-numba: .venv/test
	TRACKLINE_PLAIN_NUMBA=1 $(BIN)/pytest -q tests/core tests/trackers/test_saving.py -k "not test_saving or bytetrack-boxes"

lint: .venv/test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	npx --yes --package typescript@5 tsc -p src/trackline/review/page

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/video: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[video]"
	touch $@

# TrackEval, the reference for the scores, would bring a second OpenCV.
.venv/test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[video,pose,review,tune,test,lint]"
	$(BIN)/pip install --quiet --no-deps trackeval==1.3.0
	touch $@

.venv-lowest/ready: pyproject.toml
	$(PYTHON) -m venv .venv-lowest
	sed -n '/^dependencies/,/^]/s/.*"\(.*\)>=\(.*\)".*/\1==\2/p' pyproject.toml > .venv-lowest/floors.txt
	.venv-lowest/bin/pip install --quiet --no-compile -c .venv-lowest/floors.txt -e . hypothesis pandas pytest scipy
	touch $@
