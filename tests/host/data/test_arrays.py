"""Which of a NumPy file's arrays are samples."""

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("pandas")

from host_tools.data.arrays import read_arrays  # noqa: E402
from host_tools.data.stacks import stack_files  # noqa: E402


@pytest.mark.parametrize("count", [11, 12])
def test_labels_are_no_sample_even_where_they_are_as_long_as_one(tmp_path, count):
    np.savez(tmp_path / "data.npz", np.ones((count, 3, 4)), labels := np.arange(count) % 3)
    stack = read_arrays(stack_files(tmp_path / "data.npz"), [3, 4])
    assert stack.rows.shape == (count, 12)
    assert stack.answers.tolist() == labels.tolist()
