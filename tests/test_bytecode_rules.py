"""Board code avoids what old firmware runs wrongly when a newer mpy-cross has compiled it."""

import ast

import pytest
from runtimes import BOARD_FILES

RUN_ON_A_BOARD = [path for path in BOARD_FILES if path.stem != "micronn_desktop"]


def skipped_cleanups(source):
    """The lines where a `return` ends a `with`, or the body of a `try` that has a `finally`."""
    return [
        node.body[-1].lineno
        for node in ast.walk(ast.parse(source))
        if (isinstance(node, ast.With) or (isinstance(node, ast.Try) and node.finalbody))
        and isinstance(node.body[-1], ast.Return)
    ]


@pytest.mark.parametrize("path", RUN_ON_A_BOARD, ids=lambda path: path.name)
def test_no_return_comes_just_before_a_cleanup_which_1_19_would_skip(path):
    assert skipped_cleanups(path.read_text(encoding="utf-8")) == []


def test_nor_in_a_compiled_graph():
    pytest.importorskip("numpy")
    from host.integer_graphs import every_operation

    from host_tools.compiler.graph_module import compile_graph

    assert skipped_cleanups(compile_graph(every_operation(), weights_file=True).source) == []


def test_both_shapes_are_found():
    source = "with a:\n return 1\ntry:\n return 2\nfinally:\n b()"
    assert skipped_cleanups(source) == [2, 4]
