"""Reads the files of --vectors. A file's content, not its name, decides which reader gets it."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ctexp.harness.check.calls import Calls
from ctexp.harness.errors import InputError
from ctexp.harness.files import read_text, require_at_most, require_few_values
from ctexp.harness.inputs import Case, Suite
from ctexp.harness.results import VectorFile
from ctexp.harness.rsa.keys import RsaKey, recover
from ctexp.harness.vectors import (
    acvp,
    bignum,
    botan,
    cavp,
    ethereum,
    mbedtls,
    scripts,
    stanzas,
    wycheproof,
)
from ctexp.harness.vectors.vector import Entry, Skipped, Vector, outside_abi, require_bounded_work

MAX_FILE_BYTES = 64 << 20
MAX_LINES = 200_000  # and as many values, in JSON

_SUFFIXES = (".txt", ".json", ".rsp", ".fax", ".vec", ".data")
_JSON_LIST = re.compile(r"\s*\[\s*[{\]]")  # and not a [section] heading


def _read(path: Path, text: str) -> Iterator[Entry]:
    require_at_most(path, text.count("\n"), MAX_LINES, "lines")
    require_few_values(path, text, MAX_LINES)
    is_list = _JSON_LIST.match(text)
    if is_list or text.lstrip().startswith("{"):
        if acvp.is_acvp(text):
            return acvp.read(path, text)
        return ethereum.read(path, text) if is_list else wycheproof.read(path, text)
    if mbedtls.is_mbedtls(text):
        return mbedtls.read(path, text)
    if (first := next(stanzas.lines(text), None)) and not first.key:
        raise InputError(
            f"{path}, line {first.number}: expected `key = value`, or the {{ or [ that starts JSON."
        )
    if first and first.key in botan.KEYS:
        return botan.read(path, text)
    return cavp.read(path, text) if cavp.is_cavp(text) else bignum.read(path, text)


def _case(path: Path, vector: Vector) -> Case:
    base, expected = vector.base % vector.modulus, vector.power(path)
    length = max(vector.exponent.bit_length(), 1)
    return Case(f"{vector.name} of {path.name}", base, vector.exponent, length, expected)


def files_in(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        found = [path]
        if path.is_dir():
            found = [each for each in path.glob("[!.]*") if each.suffix.lower() in _SUFFIXES]
        if not found:
            raise InputError(
                f"The folder {path} has no vector file. Their names must end in one of"
                f" {', '.join(_SUFFIXES)}. To read another file, give its own path."
            )
        yield from sorted(found)


@dataclass
class Vectors:
    """All vectors of a run. `suites` and `scripts` are keyed by the modulus's size in bits."""

    suites: dict[int, list[Suite]]
    scripts: dict[int, list[Calls]]  # the calls of each file that has [Call] headings
    files: list[VectorFile]
    _rsa_exponents: dict[int, tuple[int, int]]  # e and d, by modulus

    def digest(self) -> str:
        """Returns a hash of all operands, since file names and counts do not identify them."""
        suites = (suite for each in self.suites.values() for suite in each)
        numbers = (n for s in suites for c in s.cases for n in (s.modulus, c.base, c.exponent))
        written = (scripts.write(script) for each in self.scripts.values() for script in each)
        return hashlib.sha256(" ".join([*map(hex, numbers), *written]).encode()).hexdigest()

    def rsa_suites(self, bits: int) -> list[tuple[RsaKey, Suite]]:
        """Returns the RSA private-key operations of that size, for keys that have two primes."""
        found = []
        for suite in self.suites.get(bits, []):
            exponents = self._rsa_exponents.get(suite.modulus)
            if exponents and (key := recover(suite.modulus, *exponents)):
                found.append((key, Suite(key.n, [c for c in suite.cases if c.exponent == key.d])))
        return found


def load_vectors(paths: Sequence[Path]) -> Vectors:
    """Reads vector files, or folders of them. Raises InputError if one is malformed."""
    cases: defaultdict[int, list[Case]] = defaultdict(list)
    scripted: defaultdict[int, list[Calls]] = defaultdict(list)
    accounts, exponents = [], {}
    for path in files_in(paths):
        text = read_text(path, MAX_FILE_BYTES)
        entries = list(_read(path, text))
        vectors = [entry for entry in entries if isinstance(entry, Vector)]
        skipped = Counter(entry.reason for entry in entries if isinstance(entry, Skipped))
        if not entries:
            raise InputError(f"{path} holds no test vectors.")
        require_bounded_work(path, vectors)
        outside = {}
        if script := scripts.read(path, text, vectors):
            scripted[script[0].bits].append(script)
        for vector in () if script else vectors:
            if reason := outside_abi(vector):
                outside[vector.name] = reason
                continue
            cases[vector.modulus].append(_case(path, vector))
            if vector.public_exponent:
                exponents[vector.modulus] = (vector.public_exponent, vector.exponent)
        accounts.append(
            VectorFile(file=path.name, vectors=len(vectors), outside_abi=outside, skipped=skipped)
        )
    if accounts and not any(account.vectors for account in accounts):
        reasons = "; ".join(reason for account in accounts for reason in account.skipped)
        raise InputError(f"--vectors gives nothing to check, as every entry is skipped: {reasons}.")
    by_size: defaultdict[int, list[Suite]] = defaultdict(list)
    for modulus, shared in cases.items():
        by_size[modulus.bit_length()].append(Suite(modulus, shared))
    return Vectors(dict(by_size), dict(scripted), accounts, exponents)
