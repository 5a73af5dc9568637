"""Prepares to time an implementation inside OpenSSL, as RSA signatures through the provider."""

import contextlib
from dataclasses import replace

from ctexp.harness.bench.stopwatch import Workload
from ctexp.harness.build import Build
from ctexp.harness.cache import cached_text
from ctexp.harness.check.engine import check
from ctexp.harness.engine import Question
from ctexp.harness.errors import Misbehaved, WrongResult
from ctexp.harness.numbers import seeded
from ctexp.harness.rsa import engine as rsa
from ctexp.harness.rsa import keys
from ctexp.harness.wrapper import wrapped
from ctexp.scripts.packaging.provider import build_provider
from ctexp.scripts.papers.paper import inside

_CONFIGURATION = """\
openssl_conf = start
config_diagnostics = 1
[start]
providers = providers
alg_section = algorithms
[providers]
default = active
ctexp = active
[active]
activate = 1
[algorithms]
default_properties = ?provider=ctexp
"""


def question_for(inner: Build, bits: int, seed: int) -> Question:
    """Returns the question that times signatures with a key whose primes have `bits` bits."""
    impl = replace(inner.impl, name=inside(inner.impl.name))
    return Question(replace(inner.target, impl=impl), "bench", 2 * bits, None, seed)


def signer(stack: contextlib.ExitStack, question: Question, inner: Build) -> tuple[Build, Workload]:
    """Checks the provider's signatures, and returns a build and a workload for bench to time.

    They are valid until `stack` is closed.
    """
    provider = build_provider(inner.path, inner.target.compiler, inner.impl.name, unsafe=True)
    configuration = cached_text("openssl.cnf", _CONFIGURATION, lambda: _CONFIGURATION)
    variables = {"OPENSSL_CONF": str(configuration), "OPENSSL_MODULES": str(provider.parent)}
    impl = question.target.impl
    impl = replace(impl, manifest=impl.manifest.model_copy(update={"env": variables}))
    openssl = rsa.openssl_wrapper()
    info = inner.info.model_copy(update={"libraries": openssl.info.libraries})
    key = keys.generate(seeded("rsa", question.bits, question.seed), question.bits)
    named = Build(replace(question.target, impl=impl), inner.path, info)
    built = stack.enter_context(wrapped(openssl, named, key.numbers()))
    suite = rsa.generated_suite(key, question.seed)
    if (cell := check(question, built, [suite], []).cell).verdict != "pass":
        raise (WrongResult if cell.verdict == "wrong" else Misbehaved)(f"{cell.reason}".rstrip("."))
    if provider.resolve() not in built.opened:
        raise Misbehaved("OpenSSL did not load the provider")
    return built, rsa.signing(key, suite)
