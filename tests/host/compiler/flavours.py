"""The ways to compile a model, and where the tests can run each."""

from dataclasses import dataclass
from types import ModuleType

import emulation
import pytest

from host_tools.compiler.graph_module import compile_graph
from host_tools.compiler.module import compile_model
from host_tools.compiler.mpy import compile_mpy
from host_tools.compiler.targets.architectures import for_chip, named, reported_by

THUMBS = "armv6m", "armv7m", "armv7emsp"
_sources = {}  # by flavour and id, each with its model so that the id is not used again


@dataclass(frozen=True)
class Flavour:
    """Source for an architecture, or for none, or else the machine code that an .mpy gets."""

    arch: str | None = None
    is_binary: bool = False

    def __str__(self):
        """Also a name for its module."""
        return (self.arch or "portable").replace("-", "_") + "_binary" * self.is_binary

    def source(self, model, learn=False):
        """It is compiled once for all the tests, so the model must not change afterwards."""
        if self.arch:
            pytest.importorskip("mpy_cross")
        if (key := (self, id(model), learn)) not in _sources:
            source = compile_model(model, self.arch, for_mpy=self.is_binary, learn=learn)
            _sources[key] = source, model
        return _sources[key][0]

    def load(self, model, learn=False, **options):
        """The module, on CPython. The options are those of `emulation.load`."""
        return self.execute(self.source(model, learn), **options)

    def execute(self, source, **options):
        if self.arch is None:
            exec(source, vars(module := ModuleType("model")))
            return module
        return emulation.load(source, self.arch, **options)

    def write(self, path, model, runtime=None, as_mpy=False, weights_file=False, learn=False):
        """A module at `path`, with the right suffix added, for that runtime's sub-version."""
        if weights_file:
            compiled = compile_graph(model, self.arch, True, for_mpy=self.is_binary)
            path.with_suffix(".weights").write_bytes(compiled.weights)
        source = compiled.source if weights_file else self.source(model, learn)
        sub_version = runtime.mpy >> 8 & 3 if runtime else None
        # mpy-cross's own machine code is only for its own sub-version.
        if self.is_binary or (as_mpy and (not self.arch or sub_version in (3, None))):
            data = compile_mpy(path.name, source, self.arch, sub_version)
            path.with_suffix(".mpy").write_bytes(data)
        else:
            path.with_suffix(".py").write_text(source, encoding="utf-8")


PORTABLE = Flavour()
ASSEMBLER = [Flavour(arch) for arch in THUMBS]
BINARY = [Flavour(arch, True) for arch in (*THUMBS, "rv32imc", "xtensawin", "xtensawin-mac16")]
EMULATED = [*ASSEMBLER, *BINARY]


def flavours_of(runtime):
    """The portable one, then all that the runtime executes, with the best last."""
    reported = reported_by(runtime.mpy)
    arch = reported and reported.name
    older = {"armv6m": 1, "armv7m": 2, "armv7em": 2, "armv7emsp": 3, "armv7emdp": 3}
    archs = THUMBS[: older[arch]] if arch in older else [arch] * bool(arch)
    binaries = [arch for arch in archs if named(arch).binary]
    if arch == "xtensawin" and (best := for_chip(arch, runtime.machine)) != arch:
        binaries.append(best)
    sources = archs if arch not in older or runtime.has_assembler else []
    return [PORTABLE, *map(Flavour, sources), *(Flavour(arch, True) for arch in binaries)]


def run_each(runtime, folder, model, script, learn=False):
    """What `script` prints with `model` compiled in each flavour in turn."""
    results = []
    for flavour in flavours_of(runtime):
        flavour.write(folder / str(flavour), model, runtime, learn=learn)
        results.append(runtime.run(f"import {flavour} as model\n{script}", folder))
    return results
