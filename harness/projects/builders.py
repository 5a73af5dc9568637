"""Every tool that ctexp drives. If a folder is a project of several, the first one builds it."""

from ctexp.harness.projects import cargo, cmake, command, go
from ctexp.harness.projects.builder import Builder

BUILDERS: tuple[Builder, ...] = (cargo.BUILDER, go.BUILDER, cmake.BUILDER, command.BUILDER)
