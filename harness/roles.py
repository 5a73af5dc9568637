"""What an engine is for. Its role alone decides when it runs and how much its cells count."""

from enum import Enum, auto


class Role(Enum):
    # Checks the results, before anything else. A build that fails at a size gets no other verdict
    # at that size.
    SCREEN = auto()
    # Measures the speeds by which builds are ranked.
    SPEED = auto()
    # Checks and times a larger operation, such as a signature. It has sizes of its own.
    APPLICATION = auto()
    # Reads the binary without running it, so it can take a build that this CPU cannot run.
    PROOF = auto()
    # Watches the binary run. It also gets the claims on which a prover has no answer.
    TEST = auto()
    # Watches a build of its own run on an emulated CPU.
    EMULATION = auto()
    # Looks for leaks in the time that a call takes.
    TIMING = auto()
    # Looks for leaks in a model, as `ops` does. Its findings can break only the claims about that
    # model.
    MODEL = auto()
    # Its cells are shown, and are no evidence on any claim.
    OTHER = auto()

    @property
    def measures_time(self) -> bool:
        """Such an engine runs while nothing else does, and may answer differently next time."""
        return self in (Role.SPEED, Role.APPLICATION, Role.TIMING)

    @property
    def checks_results(self) -> bool:
        return self in (Role.SCREEN, Role.APPLICATION)

    @property
    def examines_binary(self) -> bool:
        return self in (Role.PROOF, Role.TEST)
