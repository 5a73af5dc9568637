# ARGS passes options on: make eval ARGS="ladder --profile quick"
.PHONY: eval test lint setup

eval: setup
	.venv/bin/ctexp eval $(ARGS)

test:
	@scripts/setup.sh test
	.venv/bin/python -m pytest $(ARGS)

lint:
	@scripts/setup.sh lint
	scripts/lint.sh

setup:
	@scripts/setup.sh eval
