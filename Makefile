# ARGS passes options on: make eval ARGS="ladder --profile quick"
.PHONY: eval papers test lint setup

eval: setup
	.venv/bin/ctexp eval $(ARGS)

papers: setup
	for paper in gueron hachez negre; do .venv/bin/ctexp paper $$paper $(ARGS) || exit; done

test:
	@scripts/setup.sh test
	.venv/bin/python -m pytest $(ARGS)

lint:
	@scripts/setup.sh lint
	scripts/lint.sh

setup:
	@scripts/setup.sh eval
