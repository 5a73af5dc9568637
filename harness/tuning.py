"""Build-time choices that a manifest offers under [tune], and how they reach the compiler."""

from typing import Annotated

from pydantic import Field

# The strings become C tokens, and 0 stands for the source's default.
ChoiceName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
Candidate = Annotated[int, Field(ge=1, lt=2**31)] | Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]
Offer = dict[ChoiceName, Annotated[list[Candidate], Field(min_length=1)]]

Picks = dict[int, dict[str, int | str]]  # by the modulus's bits, then by the choice's name


def not_offered(picks: Picks, offer: Offer) -> list[str]:
    pairs = (pair for at_size in picks.values() for pair in at_size.items())
    return [f"{name} = {value}" for name, value in pairs if value not in offer.get(name, ())]


def definitions(picks: Picks) -> list[str]:
    """Returns a -D flag for each choice that has a pick.

    The macro maps a size to the pick for that size, or to 0, as in
    `CTEXP_TUNED_WINDOW(bits)=((bits)==1024?5:0)`.
    """
    cases: dict[str, str] = {}
    for bits, at_size in sorted(picks.items()):
        for name, value in at_size.items():
            cases[name] = f"{cases.get(name, '')}(bits)=={bits}?{value}:"
    return [f"-DCTEXP_TUNED_{name.upper()}(bits)=({cases[name]}0)" for name in sorted(cases)]
