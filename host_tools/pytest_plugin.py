"""Lets `pytest --board /dev/ttyACM0` work in a checkout of micronn, and does nothing elsewhere."""

from collections.abc import Generator

import pytest


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """pytest has taken the port for a test path and /dev for the project, so start it afresh."""
    call = early_config.invocation_params
    if "--board" in call.args[:-1] and (call.dir / "micronn" / "micronn.py").exists():
        at = call.args.index("--board")
        joined = [*call.args[:at], f"--board={call.args[at + 1]}", *call.args[at + 2 :]]
        raise SystemExit(pytest.main(joined))
    return (yield)
