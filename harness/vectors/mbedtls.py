"""Reads Mbed TLS's .data files. A test is a title, perhaps a depends_on line, and then a line of
the form function:arguments."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ctexp.harness.errors import InputError
from ctexp.harness.vectors.vector import Entry, Skipped, Vector, outside_abi

_CALL = re.compile(r"\w+(:.*)?")
_POWER = re.compile(
    r"^[ \t]*(?:mbedtls_)?mpi_(core_)?exp_mod(?:_min_RR)?[ \t]*:", re.IGNORECASE | re.MULTILINE
)
_DIGITS = {"16": re.compile(r'"-?[0-9a-fA-F]*"'), "10": re.compile(r'"-?[0-9]{0,4300}"')}


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """A # starts a comment only at the start of a line, since titles have it too."""
    stripped = enumerate(map(str.strip, text.split("\n")), 1)
    return ((number, line) for number, line in stripped if line and not line.startswith("#"))


def is_mbedtls(text: str) -> bool:
    second = (line for _, line in islice(_lines(text), 1, 2))
    return bool(_POWER.search(text)) or any(re.match(r"[a-z]\w*:\S*$", line) for line in second)


def _number(where: str, argument: str, radix: str = "16") -> int:
    """Returns the value of a quoted number. An empty string is 0."""
    if radix not in _DIGITS or not _DIGITS[radix].fullmatch(argument):
        raise InputError(f"{where}: {argument[:40]} is not a quoted number in base {radix[:40]}.")
    digits = argument.strip('"')
    return int(digits, int(radix)) if digits.strip("-") else 0


def _power(where: str, name: str, arguments: list[str]) -> Entry:
    """Reads a test of mpi_exp_mod. Older releases put a radix before each number, and the oldest
    also have R^2 before the result."""
    *operands, status = arguments
    if len(operands) == 4:
        numbers = [_number(where, each) for each in operands]
    elif len(operands) in (8, 10):
        numbers = [
            _number(where, *each) for each in zip(operands[1::2], operands[::2], strict=True)
        ]
    else:
        raise InputError(f'{where}: expected the arguments "A":"E":"N":"X":status.')
    if status.upper().startswith(("MBEDTLS_ERR_", "PSA_ERROR_")):
        return Skipped("the operation is meant to fail")
    if status != "0":
        raise InputError(f"{where}: the status {status[:40]} is neither 0 nor MBEDTLS_ERR_...")
    base, exponent, modulus, *_, result = numbers
    # For a negative base, Mbed TLS returns the modulus in place of 0.
    return Vector(name, base, exponent, modulus, 0 if base < 0 and result == modulus else result)


def _core_power(where: str, name: str, arguments: list[str], limb_bits: int) -> Vector:
    """Reads a test of mpi_core_exp_mod, and takes its base and result out of Montgomery form."""
    if len(arguments) != 4:
        raise InputError(f'{where}: expected the arguments "N":"A":"E":"X".')
    modulus, base, exponent, result = (_number(where, each) for each in arguments)
    if outside_abi(as_given := Vector(name, base, exponent, modulus, result)):
        return as_given
    bits = 4 * len(arguments[0].strip('"'))
    inverse = pow(2, -bits // limb_bits * limb_bits, modulus)
    return Vector(name, base * inverse % modulus, exponent, modulus, result * inverse % modulus)


def read(path: Path, text: str) -> Iterator[Entry]:
    title, conditions = 0, ""  # the line of the title whose call is still to come
    for number, line in _lines(text):
        where, name = f"{path}, line {number}", f"line {number}"
        function, *arguments = map(str.strip, line.split(":"))
        if function.lower() == "depends_on":
            conditions = line.upper()
            continue
        if power := _POWER.match(line):
            limb_bits = 32 if "MBEDTLS_HAVE_INT32" in conditions else 64
            yield (
                _core_power(where, name, arguments, limb_bits)
                if power[1]
                else _power(where, name, arguments)
            )
        elif not title:
            title = number
            continue
        elif _CALL.fullmatch(line):
            yield Skipped(f"{function} is not a test of a modular power")
        else:
            raise InputError(f"{where}: expected function:arguments after the title above.")
        title, conditions = 0, ""
    if title:
        raise InputError(f"{path}, line {title}: no function:arguments follows this title.")
