# ARGS passes options on: make eval ARGS="ladder --profile quick"
.PHONY: eval papers matrix mutants provider-speed libraries ci gate-arguments kernels baseline reference picture docker-eval test test-all test-quick lint setup

CTEXP = .venv/bin/ctexp
DOCKER = docker
TESTS = not exhaustive
BASE = docker.io/library/debian:bookworm-slim
# Not empty if setup.sh is to install the tools of --target aarch64.
export CTEXP_CROSS = $(findstring aarch64,$(ARGS))
ON_X86 = $(filter x86_64,$(shell uname -m))
TARGETS = $(if $(ON_X86),native$(comma)aarch64,native)
comma = ,

# The built-ins that the gate examines. Adapters are left out, since their findings vary with the
# version of the library.
OURS = scatter-byte-w5 scatter-word-w5 scatter-dword-w4 masked-scan ladder \
       square-multiply-always half-split square-multiply fastest fastest-batch
FROM_PAPERS = gueron-alg2 gueron-alg3 two-step-folding window-w1 window-w6 hachez walter \
              always-subtract ladder-cm didier didier-x4 fastest-x2 fastest-batch-integer
GATE = eval $(OURS) --profile quick --tolerance 1% --tuning off
AGAINST_BASELINE = --budget 1 --baseline results/baseline.json

# For each CPU, implementations that between them use the kernels for it. Any host can prove them.
KERNEL_CPUS = $(if $(ON_X86),x86-64 x86-64-adx x86-64-ifma)
KERNELS_x86-64 = masked-scan
KERNELS_x86-64-adx = fastest-batch fastest-batch-integer fastest-x2 fastest \
                     two-step-folding gueron-alg2 ladder-cm
KERNELS_x86-64-ifma = fastest-batch fastest-x2 fastest didier
# Proves those for every CPU. $(1) holds more options. For the CPU $(2), OURS are left out.
prove_kernels = $(foreach cpu,$(KERNEL_CPUS),$(CTEXP) eval \
	$(filter-out $(if $(filter $(cpu),$(2)),$(OURS)),$(KERNELS_$(cpu))) --target $(cpu) \
	--engines prove --profile quick --tuning off --out results/kernels/$(cpu) $(1) &&) true

# The target whose kernels this host selects, and which the gate therefore proves for OURS.
has = $(shell grep -qw $(1) /proc/cpuinfo && echo $(2))
HOST_CPU = $(or $(call has,avx512ifma,x86-64-ifma),$(call has,adx,$(call has,avx2,x86-64-adx)))
IS_LATER_SHARD = $(and $(findstring --shard,$(ARGS)),$(if $(filter 1/% --shard=1/%,$(ARGS)),,yes))

eval: setup
	$(CTEXP) eval $(ARGS)

papers: setup
	for paper in gueron hachez didier negre; do $(CTEXP) paper $$paper $(ARGS) || exit; done

# 192 bits is included because it is an odd number of limbs.
matrix:
	@scripts/setup.sh matrix
	$(CTEXP) eval $(OURS) $(FROM_PAPERS) --cc gcc-12,clang-14,clang-19 --opt O0,O1,O2,O3,Os \
		--target $(TARGETS) --bits 192,512 --engines check,prove,ctgrind,trace --tuning off $(ARGS)

mutants: setup
	.venv/bin/python -m ctexp.scripts.mutants $(ARGS)

provider-speed: setup
	.venv/bin/python -m ctexp.scripts.packaging.provider $(ARGS)

libraries:
	@scripts/setup.sh libraries
	.venv/bin/python -m ctexp.scripts.survey $(ARGS)

ci: setup
	$(CTEXP) $(GATE) $(AGAINST_BASELINE) --out results/ci $(ARGS)
	$(if $(IS_LATER_SHARD),,$(call prove_kernels,--baseline results/baseline.json,$(HOST_CPU)))

# The workflow runs `ci` as two jobs. It passes gate-arguments to action.yml, and runs `kernels`.
gate-arguments:
	@echo $(GATE) $(AGAINST_BASELINE)

kernels: setup
	$(call prove_kernels,--baseline results/baseline.json)

# Status 3 is let through, since it may be only a timing test without a verdict. `ctexp baseline`
# refuses anything worse, and lists what the new file loses, such as that test's cell.
baseline: setup
	rm -rf results/ci results/kernels build/baseline
	$(CTEXP) $(GATE) --out results/ci --budget 4 --seed 1 || [ $$? = 3 ]
	$(call prove_kernels,--seed 1)
	$(CTEXP) report results/ci $(KERNEL_CPUS:%=results/kernels/%) --out build/baseline || [ $$? = 3 ]
	$(CTEXP) baseline build/baseline --allow-loss

reference: setup
	rm -rf build/reference
	$(CTEXP) eval --seed 1 --out build/reference
	cp $(addprefix build/reference/,results.json report.html report.md) results/reference
	$(MAKE) --no-print-directory picture

# The README's picture. The reference run counts exposed bits at 512 bits only.
picture: setup
	rm -rf build/picture
	$(CTEXP) export results/reference --out build/picture
	cp build/picture/speed-against-exposure-512.svg results/reference/speed-against-exposure.svg

docker-eval:
	$(DOCKER) build --tag ctexp --build-arg BASE=$(BASE) --file docker/Dockerfile .
	$(DOCKER) run --rm --user "$$(id -u):$$(id -g)" --volume "$(CURDIR):/work" ctexp eval $(ARGS)

test:
	@scripts/setup.sh test
	.venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 -m '$(TESTS)' $(ARGS)

test-all:
	$(MAKE) --no-print-directory test TESTS= CTEXP_CROSS=yes

test-quick:
	$(MAKE) --no-print-directory test TESTS='not slow and not exhaustive'

lint:
	@scripts/setup.sh lint
	scripts/lint.sh

setup:
	@scripts/setup.sh eval
