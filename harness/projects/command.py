"""The manifest's `[build] command`."""

import contextlib
import hashlib
import os
import shlex
import shutil
from pathlib import Path

from ctexp.harness import cross
from ctexp.harness.cache import stamp
from ctexp.harness.errors import DiskFull, InputError, NotInstalled
from ctexp.harness.projects.builder import HEADERS, Builder, Job, Made
from ctexp.harness.projects.running import run


def _require_own_output(job: Job, output: Path) -> None:
    """Raises InputError if the output is still the file that another command wrote.

    Make rebuilds nothing if only its arguments or its compiler differ. One variant would then be
    examined under the name of another.
    """
    record = job.scratch.with_name(hashlib.sha256(os.fsencode(output.resolve())).hexdigest()[:16])
    version, command = repr(stamp(output)), shlex.join(job.command)
    if cross.is_foreign(job.machine):
        command = f"CC={job.machine.triplet}-gcc {command}"
    with contextlib.suppress(FileNotFoundError):
        written, _, writer = record.read_text().partition("\n")
        if written == version and writer != command:
            raise InputError(
                f"`{command}` did not rebuild {output}, which another command wrote: `{writer}`."
                " Have it build afresh, as make -B does, or give each variant an output of its own."
            )
    record.write_text(f"{version}\n{command}")


def _make(job: Job) -> Made:
    assert job.output
    program = job.command[0]
    if "/" not in program and not shutil.which(program, path=job.env.get("PATH")):
        raise NotInstalled(program, None, "install it, or correct `command` in impl.toml")
    headers = str(HEADERS)
    search = ":".join(filter(None, (job.env.get("CPATH"), headers)))
    try:
        run(job, job.command, {"CTEXP_INCLUDE": headers, "CPATH": search}, merged=True)
    except DiskFull:
        raise
    except OSError as error:
        raise InputError(f"{program} cannot be run in {job.folder}: {error.strerror}.") from None
    if not (output := job.folder / job.output).is_file():
        raise InputError(f"{program} did not write {output}, which impl.toml names as `output`.")
    _require_own_output(job, output)
    return Made(output, flags=list(job.command))


BUILDER = Builder("command", None, _make)
