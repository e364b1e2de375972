"""Who may import whom, and that no module reaches into another."""

import ast

import pytest
from runtimes import BOARD_FILES, ROOT

HOST = ROOT / "host_tools"
PROGRAMS = sorted((HOST / "board" / "programs").glob("*.py"))
HOST_FILES = sorted(set(HOST.rglob("*.py")) - set(PROGRAMS))
FIRMWARE = sorted((ROOT / "firmware").glob("*/*.py"))

STOCK = {"array", "builtins", "gc", "json", "math", "os", "struct", "sys"}
FOR_TYPES = {"collections.abc", "typing"}  # under TYPE_CHECKING
OURS = {path.stem for path in BOARD_FILES} | {"micronn_slim"}

# The folders of host_tools that each may import. All may import the files at its top.
MAY_IMPORT = {
    "": {"graph"},
    "graph": set(),
    "sound": set(),
    "data": {"sound"},
    "importers": {"graph"},
    "compiler": {"graph", "sound"},
    "train": {"data", "graph", "importers", "sound"},
    "board": {"compiler", "graph", "sound"},
    "cli": {"board", "compiler", "data", "graph", "sound", "train"},
}


def relative(path):
    return str(path.relative_to(ROOT))


def nodes(path, kind):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def imports(path):
    """Each module that a file imports, with each name that it takes from one."""
    found = {alias.name for node in nodes(path, ast.Import) for alias in node.names}
    for node in nodes(path, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        is_package = (ROOT / node.module.replace(".", "/") / "__init__.py").exists()
        found |= {f"{node.module}.{a.name}" for a in node.names} if is_package else {node.module}
    return found


def folder_of(module):
    parts = module.split(".")
    return parts[1] if parts[1:] and (HOST / parts[1]).is_dir() else ""


def test_the_engine_needs_no_other_file():
    assert imports(ROOT / "micronn" / "micronn.py") <= STOCK | FOR_TYPES | {"micronn_loader"}


def test_board_code_imports_only_stock_micropython_and_itself():
    assert len(BOARD_FILES) > 1
    for path in BOARD_FILES:
        desktop = {"threading"} if path.stem == "micronn_desktop" else set()
        assert imports(path) <= STOCK | FOR_TYPES | OURS | desktop, path.name


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_each_folder_imports_only_those_below_it(folder):
    paths = [p for p in HOST_FILES if folder_of(relative(p).replace("/", ".")) == folder]
    assert paths
    for path in paths:
        used = {folder_of(module) for module in imports(path) if module.startswith("host_tools")}
        entry = {"cli"} if path.name == "__main__.py" else set()
        assert used <= MAY_IMPORT[folder] | {"", folder} | entry, relative(path)


def test_every_folder_has_its_rule():
    folders = {path.parent.name for path in HOST.glob("*/__init__.py")}
    assert folders == MAY_IMPORT.keys() - {""}


def test_nothing_imports_the_example_programs():
    for path in [*BOARD_FILES, *HOST_FILES, *(ROOT / "benchmarks").glob("*.py")]:
        assert not any(module.startswith("firmware") for module in imports(path)), relative(path)


def test_no_operation_knows_a_target_and_no_target_an_operation():
    targets = sorted((HOST / "compiler" / "targets").glob("*.py"))
    assert targets
    for path in targets:
        assert not {m for m in imports(path) if m.startswith(("host_tools.graph", "micronn"))}
        assert not imports(path) & {"ast", "re", "tokenize"}, "a back end never reads text"
    shared = "builder", "code", "arena", "patches", "pointers", "registers"
    lowering = sorted((HOST / "compiler" / "lowering").glob("*.py"))
    for path in [*lowering, *(HOST / "compiler" / f"{name}.py" for name in shared)]:
        assert not any(".targets" in m for m in imports(path))


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def test_no_module_reads_anothers_private_names():
    foreign = {"_label_binarizer"}  # scikit-learn records a multilabel target nowhere else
    for path in [*BOARD_FILES, *HOST_FILES, *PROGRAMS, *FIRMWARE]:
        taken = {alias.name for node in nodes(path, ast.ImportFrom) for alias in node.names}
        attributes = nodes(path, ast.Attribute)
        defined = {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
        defined |= {node.name for node in nodes(path, ast.FunctionDef)}
        defined |= {node.id for node in nodes(path, ast.Name) if isinstance(node.ctx, ast.Store)}
        of_others = {node.attr for node in attributes if ast.unparse(node.value) != "self"}
        strangers = set(filter(is_private, taken | (of_others - defined))) - foreign
        assert not strangers, relative(path)
