"""The kinds of code that a firmware can be sent, from the fastest to the surest."""

from dataclasses import dataclass

from host_tools.board.installation import File
from host_tools.board.package import package
from host_tools.compiler.mpy import compile_mpy
from host_tools.compiler.targets.architectures import for_chip, named, safe_for

KINDS = MACHINE, VIPER, BYTECODE = "machine", "viper", "bytecode"


@dataclass(frozen=True)
class Flavour:
    """Our own machine code, what MicroPython's compiler makes of viper, or bytecode."""

    mpy: int  # the firmware's sys.implementation._mpy, as `package` takes it
    arch: str | None
    is_binary: bool = False

    @property
    def kind(self) -> str:
        return MACHINE if self.is_binary else VIPER if self.arch else BYTECODE

    def __str__(self) -> str:
        return f"machine code for {self.arch}" if self.is_binary else self.kind

    def precompiled(self, module: str, source: str) -> bytes:
        """A compiled model as an .mpy, even where the board must make that for itself."""
        return compile_mpy(module, source, self.arch, self.mpy >> 8 & 3 if self.is_binary else None)

    def file(self, module: str, source: str) -> File:
        """A compiled model as it is sent."""
        if self.is_binary:
            return File(f"{module}.mpy", self.precompiled(module, source), source)
        return File(*package(module, source, self.mpy), source)


def flavours(mpy: int, machine: str = "") -> list[Flavour]:
    """For firmware with this sys.implementation._mpy, or 0 if it takes only source."""
    arch = safe_for(mpy)
    if not arch:
        return [Flavour(mpy, None)]
    binaries = [
        Flavour(mpy, name, is_binary=True)
        for name in dict.fromkeys([for_chip(arch, machine), arch])
        if named(name).binary and mpy >> 8 & 3 in named(name).sub_versions
    ]
    return [*binaries, Flavour(mpy, arch), Flavour(mpy & 0x3FF, None)]
