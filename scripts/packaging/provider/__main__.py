"""`make provider-speed`: how much faster OpenSSL signs with the provider."""

import os
import re
import time
from pathlib import Path
from typing import Annotated

import typer

from ctexp.harness import host, linking, processes
from ctexp.harness.build import Target, build
from ctexp.harness.manifest import Manifest
from ctexp.harness.toolchain import Compiler, default_compiler
from ctexp.scripts.commands import ending
from ctexp.scripts.packaging.provider import FOLDER, build_provider
from ctexp.scripts.running.catalogue import resolve

SIZES = (2048, 3072, 4096)

_SECONDS_FOR_A_SIZE = 16  # After this long, no further pair of runs of `openssl speed` starts.
_WITHOUT_SETTINGS = os.environ | {"OPENSSL_CONF": os.devnull}


def _timer(compiler: Compiler, prefix: Path | None) -> Path:
    folder = str(prefix) if prefix else None
    manifest = Manifest(libs=["libcrypto"], package="libssl-dev", prefix=folder)
    wanted = linking.find(manifest, compiler, Path.cwd())
    compiled = compiler.compile(FOLDER / "timing.c", ["-O2", *wanted.compile_flags])
    return compiler.link("timing", [compiled.path, *wanted.link_flags, *wanted.run_path])


def _rate(openssl: str | Path, bits: int, options: list[str]) -> float:
    command = [openssl, "speed", "-mr", "-seconds", "1", *options, f"rsa{bits}"]
    printed = processes.run(command, env=_WITHOUT_SETTINGS).text
    return float(re.findall(rf"^\+F2:\d+:{bits}:([\d.]+)", printed, re.MULTILINE)[0])


def _best_rates(openssl: str | Path, bits: int, module: Path) -> tuple[float, float]:
    """Returns the most signatures a second without the provider and with it. The runs alternate."""
    loading = ["-provider-path", str(module.parent), "-provider", "ctexp", "-provider", "default"]
    plain, ours, end = 0.0, 0.0, time.monotonic() + _SECONDS_FOR_A_SIZE
    while time.monotonic() < end:
        plain = max(plain, _rate(openssl, bits, []))
        ours = max(ours, _rate(openssl, bits, [*loading, "-propquery", "?provider=ctexp"]))
    return plain, ours


def main(
    implementation: Annotated[str, typer.Argument()] = "fastest-x2",
    prefix: Annotated[Path | None, typer.Option(help="Use the OpenSSL installed here.")] = None,
    quick: Annotated[bool, typer.Option(help="Leave out `openssl speed`.")] = False,
) -> None:
    """Prints how many times faster OpenSSL signs with the provider than without it."""
    compiler = Compiler(default_compiler())
    built = build(Target(resolve([implementation])[0], compiler.name))
    module = build_provider(built.path, compiler, built.impl.name, unsafe=True)
    timer = _timer(compiler, prefix)
    openssl = prefix / "bin" / "openssl" if prefix else host.require_tool("openssl")
    print(f"{built.impl.name} in {processes.run([openssl, 'version']).text.strip()}")
    for bits in SIZES:
        printed = processes.run([timer, module.parent, str(bits)], env=_WITHOUT_SETTINGS).text
        steady, our_steady, once, our_once = map(float, printed.split())
        ratios = [f"{steady / our_steady:.2f} in turns", f"{once / our_once:.2f} for one use"]
        if not quick:
            plain, ours = _best_rates(openssl, bits, module)
            rates = f"{ours:,.0f} against {plain:,.0f} a second"
            ratios.insert(0, f"{ours / plain:.2f} by openssl speed ({rates})")
        print(f"RSA-{bits}: {', '.join(ratios)}", flush=True)


if __name__ == "__main__":
    ending.run(lambda: typer.run(main))
