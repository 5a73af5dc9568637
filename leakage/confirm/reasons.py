"""The sentences for `Finding.why_unconfirmed`, which say why a finding is not confirmed."""

ABORTS = (
    "One arm of this branch only aborts, and no input took that arm. If none can, accept the"
    " finding."
)
UNWATCHABLE = "ctexp cannot watch what this instruction does in a real run."
UNSTEADY = "Two runs with the same input differ, so no difference can be put down to the secret."
CUT_SHORT = "The runs were cut short, and had not differed here by then."
_UNITS = {"page": "page", "line": "cache line", "bank": "bank", "byte": "byte"}


def finer(seen: str, kind: str) -> str:
    return (
        f"It does leak, as two inputs access different {_UNITS[seen]}s. But none were found that"
        f" access different {_UNITS[kind]}s."
    )


def few(runs: int) -> str:
    return f"The search's budget allowed only {runs} runs, and no two of them differed here."


def not_found(runs: int) -> str:
    return (
        f"No two of {runs} runs differed here. It may take a rare value, or the secret may cancel"
        " out in a way that the prover cannot see."
    )


def not_reached(runs: int) -> str:
    return f"None of {runs} runs reached it. It may take a rare value, or no input may lead there."


def cannot_run(cpu: str | None) -> str:
    return f"This CPU cannot run the code{f' for {cpu}' if cpu else ''}, so no input reached it."


def failed(failure: Exception) -> str:
    return f"The search for two inputs failed: {' '.join(str(failure).split())[:200].rstrip('.')}."
