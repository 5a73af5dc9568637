"""The table of whole RSA operations, as Markdown."""

from collections.abc import Iterator

from ctexp.harness.display.document import Paragraph, Span, Styled, Table, numbers, words
from ctexp.scripts.reporting.markup import markdown
from ctexp.scripts.survey.rsa.rows import Outcome, RsaRow, RsaSurvey
from ctexp.scripts.survey.rsa.stages import place_in_table
from ctexp.scripts.survey.rsa.subjects import OPERATIONS

_MARKED = """\
Each library imports one key of 2048 bits and uses it once, through its public API, under
`ctexp audit`. The secrets are d, p, q, dP, dQ and qInv, all that the library derives from them, and
the randomness of its blinding. The top and the lowest bit of each prime are public.
[The notes](../scripts/survey/README.md#whole-rsa-operations) explain the method and the findings.

A site is an instruction, or a line where the library has lines. **A count of sites is no count of
vulnerabilities.** The figure in brackets leaves out the sites that touch only public values,
lengths or blinded values."""

_STAGES = """\
The stages and what they touch are model-labelled, from the names on each site's stack and the
library's source. A site that several stages reach counts in each, and one that no rule knows is
**unclassified**. Where names cannot tell two things apart, the label is the worse of them.
A label says what a site's outcome can depend on, and not how much it tells:

- **public values**: nothing secret, as far as the source shows. Examples are a signature, a check
  that every valid key passes, and a loop of fixed length.
- **lengths**: the number of leading zeros in a part of the key, or the size of a buffer.
- **blinded values**: numbers that the blinding has made random.
- **the blinding factor**: the random number itself, with which one could undo the blinding.
- **validity or message length**: whether the padding is valid, or how long the message is.
- **the plaintext**: the decrypted block before its padding is checked, if only its leading zeros.
- **the key**: a prime, an exponent (even a blinded one), or a number derived from them alone."""


def _summary(outcome: Outcome) -> str:
    if outcome.state in ("not offered", "wrong result"):
        return f"{outcome.state}. {outcome.reason}" if outcome.reason else outcome.state
    count = f"{outcome.sites} site{'s' * (outcome.sites != 1)}"
    count += f" ({outcome.sites - outcome.harmless})"
    if outcome.state == "audited":
        return count if outcome.sites else "proved"
    found = f"{count}, and there may be more" if outcome.sites else "not examined"
    return f"{found}. {outcome.reason}"


def _overview(row: RsaRow) -> list[Span]:
    about: list[Span] = [Styled(row.title, "strong"), row.version or ""]
    if row.absent:
        return [*about, f"not examined. {row.absent}", *[""] * (len(OPERATIONS) - 1)]
    return [*about, *(_summary(row.outcomes[operation]) for operation in OPERATIONS)]


def _by_stage(row: RsaRow) -> Iterator[list[Span]]:
    counts = [
        {(group.stage, group.touches): group.sites for group in outcome.groups}
        for outcome in row.outcomes.values()
    ]
    name: Span = Styled(f"{row.title} {row.version or ''}".strip(), "strong")
    for key in sorted({key for each in counts for key in each}, key=place_in_table):
        yield [name, *key, *(str(each.get(key, "")) for each in counts)]
        name = ""


def section(survey: RsaSurvey) -> list[str]:
    """Returns the paragraphs and tables of the page's section on RSA."""
    titles = OPERATIONS.values()
    overview = Table(words("Library", "Version", *titles), list(map(_overview, survey.rows)))
    stages = Table(
        [*words("Library", "Stage", "Touches"), *numbers(*titles)],
        [line for row in survey.rows for line in _by_stage(row)],
    )
    origin = Paragraph([f"Audited on {survey.date}: {survey.cpu}."])
    parts = (
        *("## Whole RSA operations", markdown(origin), _MARKED, markdown(overview)),
        *("### Sites by stage", _STAGES, markdown(stages)),
    )
    return list(map(str, parts))
