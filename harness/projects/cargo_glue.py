"""Writes the glue crate, which puts the ABI around a Rust adapter.

Cargo reads profiles, patches and the lock file only at the root of what it builds. The glue crate
is that root, so it gets copies of the project's.
"""

import contextlib
import json
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ctexp.harness.errors import InputError
from ctexp.harness.files import read_text
from ctexp.harness.projects.builder import GLUE, Job
from ctexp.harness.projects.running import run, write_if_changed
from ctexp.harness.toolchain import BuildFailed

Table = dict[str, Any]

NAME = "ctexp_glue"
START = "Write an adapter that depends on it: ctexp new adapter --lang rust"
_MAX_BYTES = 1 << 20
_SETTINGS_FILES = (".cargo", "rust-toolchain", "rust-toolchain.toml")
_BUILT_IN_PROFILES: dict[str, Table] = {
    "release": {
        "opt-level": 3,
        "codegen-units": 16,
        "overflow-checks": False,
        "debug-assertions": False,
    },
    "dev": {
        "opt-level": 0,
        "codegen-units": 256,
        "overflow-checks": True,
        "debug-assertions": True,
    },
}
_TESTING_PROFILES = ("test", "bench", "check")  # with which `cargo rustc` makes no library


def split_profile(options: Sequence[str]) -> tuple[str, list[str]]:
    """Returns the profile that the options choose, and the other options."""
    words, profile, others = iter(options), "release", []
    for word in words:
        name, equals, value = word.partition("=")
        if name == "--profile":
            profile = value if equals else next(words, "")
        elif word in ("--release", "-r"):
            profile = "release"
        else:
            others.append(word)
    if not profile or profile in _TESTING_PROFILES:
        raise InputError(
            f"Cargo makes no library with --profile {profile!r}. In [build] options, name release,"
            " dev or a profile of your own."
        )
    return profile, others


def manifest_in(folder: Path) -> Table:
    file = folder / "Cargo.toml"
    try:
        return tomllib.loads(read_text(file, _MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None


def workspace_of(job: Job, folder: Path) -> Path:
    command = ["cargo", "locate-project", "--workspace", "--message-format=plain"]
    try:
        return Path(run(job, [*command, f"--manifest-path={folder}/Cargo.toml"])[:-1]).parent
    # The crate may lie inside a workspace without being a member. A real fault will show in the
    # build.
    except BuildFailed:
        return folder


def project_of(job: Job) -> Path:
    """Returns the crate whose settings apply.

    That is the adapter, unless it has no settings and no workspace. Then it is the adapter's first
    `path` dependency.
    """
    manifest = manifest_in(job.folder)
    has_settings = manifest.keys() & {"profile", "patch"} or any(
        (job.folder / name).exists() for name in _SETTINGS_FILES
    )
    if not has_settings and workspace_of(job, job.folder) == job.folder:
        for dependency in manifest.get("dependencies", {}).values():
            path = dependency.get("path") if isinstance(dependency, dict) else None
            if isinstance(path, str) and (job.folder / path / "Cargo.toml").is_file():
                return (job.folder / path).resolve()
    return job.folder


def _with_absolute_paths(table: Table, root: Path) -> Table:
    def changed(key: str, value: object) -> object:
        if isinstance(value, dict):
            return _with_absolute_paths(value, root)
        return str(root / value) if key == "path" and isinstance(value, str) else value

    return {key: changed(key, value) for key, value in table.items()}


def _inherited(profiles: Table, name: str) -> Table:
    """Returns the settings of a profile, including inherited ones and Cargo's defaults."""
    names: list[str] = []
    while name not in names:  # Cargo itself will report a cycle.
        names.append(name)
        default = "dev" if name in ("dev", "test") else "release"
        name = profiles.get(name, {}).get("inherits", default)
    settings = dict(_BUILT_IN_PROFILES.get(names[-1], {}))
    packages: Table = {}
    for profile in (profiles.get(each, {}) for each in reversed(names)):
        settings |= profile
        for package, override in profile.get("package", {}).items():
            packages[package] = packages.get(package, {}) | override
    return settings | {"package": packages}


def _spare_members(job: Job, profiles: Table, root: Path) -> None:
    """Keeps a profile's `package."*"` settings from applying to the workspace's own members.

    Cargo spares only the members of the workspace that it builds, which here is the glue crate's.
    So each of the project's members gets an override that restores its settings.
    """
    chosen, _ = split_profile(job.options)
    own = _inherited(profiles, chosen)
    if for_others := own["package"].get("*"):
        command = ["cargo", "metadata", "--no-deps", "--format-version=1"]
        listing = json.loads(run(job, [*command, f"--manifest-path={root}/Cargo.toml"]))
        restored = {key: own[key] for key in for_others if key in own}
        overrides = profiles.setdefault(chosen, {}).setdefault("package", {})
        for name in (package["name"] for package in listing["packages"]):
            overrides[name] = restored | own["package"].get(name, {})


def _features(adapter: Table) -> Table:
    """Returns features for the glue crate that turn on the adapter's of the same names.

    Options such as --no-default-features reach only the glue crate.
    """
    own = adapter.get("features", {})
    hidden = {item for items in own.values() for item in items}
    optional = (
        name
        for name, it in adapter.get("dependencies", {}).items()
        if isinstance(it, dict) and it.get("optional") and f"dep:{name}" not in hidden
    )
    return {name: [f"adapter/{name}"] for name in (*own, *optional)}


def _assignments(table: Table) -> Iterator[str]:
    """Yields the table as TOML, which writes strings, numbers and arrays as JSON does."""
    for key, value in table.items():
        text = json.dumps(value, ensure_ascii=False, default=str)
        if isinstance(value, dict):
            text = f"{{{', '.join(_assignments(value))}}}"
        yield f"{json.dumps(key, ensure_ascii=False)} = {text}"


def write(job: Job, project: Path) -> Path:
    """Writes the glue crate, and returns the path of its Cargo.toml."""
    package = manifest_in(job.folder).get("package")
    if not isinstance(package, dict) or "name" not in package:
        raise InputError(f"{job.folder}/Cargo.toml has no package. {START}")
    root = workspace_of(job, project)
    settings = manifest_in(root)
    profiles = settings.get("profile", {})
    _spare_members(job, profiles, root)
    for profile in profiles.values():
        for override in profile.get("package", {}).values():
            override.pop("debug", None)
    resolver = (settings.get("workspace", {}) | settings.get("package", {})).get("resolver", "2")
    patches: Table = {key: settings[key] for key in ("patch", "replace") if key in settings}
    features = _features(manifest_in(job.folder))
    adapter = {"package": package["name"], "path": str(job.folder), "default-features": False}
    manifest = {
        "package": {"name": NAME, "version": "0.0.0", "edition": "2021"},
        "workspace": {"resolver": resolver},
        "lib": {"path": str(GLUE / "glue.rs"), "crate-type": ["cdylib"]},
        "dependencies": {"adapter": adapter},
        "features": features,
        "profile": profiles,
        **_with_absolute_paths(patches, root),
    }
    crate = job.scratch / "glue"
    write_if_changed(crate / "Cargo.toml", "\n".join(_assignments(manifest)).encode())
    for folder in (root, workspace_of(job, job.folder)):  # The adapter's own lock file wins.
        with contextlib.suppress(FileNotFoundError):
            (crate / "Cargo.lock").write_bytes((folder / "Cargo.lock").read_bytes())
    return crate / "Cargo.toml"
