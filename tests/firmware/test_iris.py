import re
import shutil

from runtimes import ROOT


def test_the_folder_runs_as_it_is_copied(runtime, flash):
    shutil.copytree(ROOT / "firmware" / "iris", flash, dirs_exist_ok=True)
    printed = runtime.run("import main", flash)
    assert "[51, 35, 14, 2] is setosa" in printed
    right, code = re.search(r"(\d+) of 150 right, in (\w+)", printed).groups()
    assert int(right) >= 143
    assert code == ("viper" if runtime.native else "bytecode")
