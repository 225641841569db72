PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/video
	$(BIN)/trackline demo

test: .venv/test
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	test ! -d src/trackline/review/page || npx --yes --package typescript@5 tsc -p src/trackline/review/page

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
