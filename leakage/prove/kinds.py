"""Maps the interpreter's kinds of site to the kinds of finding that reports use."""

from typing import Literal

from ctexp.harness.terms import Kind

SiteKind = Literal[
    "branch",
    "page",
    "line",
    "bank",
    "byte",
    "div",
    "allocation",  # the size of a heap block or of a stack frame
    "mask",  # the mask of a vector load or store
    "out-of-bounds",  # a fault, which needs no secret
    "misaligned",  # also a fault: an access through Arm's sp while that is misaligned
    "system-call",  # only in an audit
    "failed-check",  # only in an audit
]


def finding_kind(kind: SiteKind, aligned_kind: SiteKind) -> tuple[Kind, str | None]:
    """Returns the kind of finding for a site, and a remark if that kind needs explaining."""
    match kind:
        case "allocation":
            return (
                "branch",
                "The secret decides an allocation's size, on which the allocator branches.",
            )
        case "mask":
            return "page", "The secret is in a mask that decides whether memory is accessed."
        case "out-of-bounds":
            return "address", "This access is out of bounds, whatever the secrets are."
        case "misaligned":
            return "address", "Here sp is not a multiple of 16, whatever the secrets are."
        case "page" if aligned_kind != "page":
            return "line", "The page changes too, if the object lies across two pages."
        case plain:
            return plain, None
