"""The layout of a bundle."""

from pathlib import PurePosixPath

from pydantic import Field

from ctexp.harness.record import Record

FORMAT = 1
INDEX = "bundle.json"
RUN = "run"  # results.json, with its options, seed and tool versions, and the samples
FILES = "files"  # the user's files, laid out as they were
BUILT_INS = "built-in"  # copies of the built-ins that were named, for a ctexp that lacks them


class Index(Record):
    format: int
    origin: str = Field(description="The original folder of what lies in FILES")
    sha256: dict[str, str] = Field(description="The hash of every other member")
    changed: list[str] = Field([], description="What changed between the run and its packing")
    lacks: list[str] = Field([], description="Why files may be missing")

    def member(self, path: str) -> str | None:
        """Returns the member's name for an original absolute path, or None if it is outside."""
        given = PurePosixPath(path)
        if not given.is_relative_to(self.origin) or ".." in given.parts:
            return None
        return str(FILES / given.relative_to(self.origin))
