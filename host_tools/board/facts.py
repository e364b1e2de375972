"""What a board says about itself."""

from dataclasses import dataclass
from typing import Any

from host_tools.compiler.targets.architectures import reported_by

QUESTION = """
import gc, sys
gc.collect()
_free, _about, _heaps = gc.mem_free(), sys.implementation, None
if sys.platform == "esp32":
    try:
        import esp32
        _heaps = esp32.idf_heap_info(esp32.HEAP_EXEC)
    except (ImportError, AttributeError):
        pass
print(repr((
    _about.name, _about.version[:3], getattr(_about, "_machine", sys.platform),
    getattr(_about, "_mpy", 0), _free, sys.path, _heaps,
)))
"""


@dataclass(frozen=True)
class Facts:
    implementation: str
    version: str
    machine: str
    mpy: int  # sys.implementation._mpy, or 0 where the firmware has none
    free_ram: int
    import_path: tuple[str, ...]
    free_executable_ram: int | None = None  # on an ESP32, which keeps machine code apart

    @classmethod
    def of(cls, answer: Any) -> "Facts":
        """From the board's answer to QUESTION."""
        name, version, machine, mpy, free_ram, path, heaps = answer
        executable = None if heaps is None else sum(free for _, free, *_ in heaps)
        version = ".".join(map(str, version))
        return cls(name, version, machine, mpy, free_ram, tuple(path), executable)

    @property
    def arch(self) -> str | None:
        """mpy-cross's name for the machine code that the board loads, if it loads any."""
        architecture = reported_by(self.mpy)
        return architecture.name if architecture else None

    @property
    def takes_mpy(self) -> int:
        """`mpy`, or 0 where that describes another format, as on CircuitPython."""
        return self.mpy if self.implementation == "micropython" else 0

    @property
    def has_code_in_heap(self) -> bool:
        """Whether machine code comes out of `free_ram`."""
        return self.arch not in ("x86", "x64") and self.free_executable_ram is None
