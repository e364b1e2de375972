"""Lets `pytest --board /dev/ttyACM0` work in a checkout of micronn, and does nothing elsewhere."""

from typing import Any


def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> None:
    """pytest takes a port for a test path, and would miss the conftest that knows --board."""
    is_checkout = (early_config.invocation_params.dir / "micronn" / "micronn.py").exists()
    paths = early_config.known_args_namespace.file_or_dir
    if (
        is_checkout
        and "--board" in args[:-1]
        and (port := args[args.index("--board") + 1]) in paths
    ):
        paths.remove(port)
