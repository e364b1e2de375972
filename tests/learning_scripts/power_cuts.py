"""Saves that meet a power cut or a full disk. Each function counts what the next boot finds."""

import os

from failing_flash import BLOCK, Flash

import micronn

PATH = "/disk/model.unn"
_BLOCKS = {"VfsFat": 256, "VfsLfs1": 32, "VfsLfs2": 32}
# Bystanders: two that span blocks, and four small ones.
_OTHERS = {f"/disk/other{i}.txt": bytes([65 + i]) * (700 if i < 2 else 9) for i in range(6)}


class _Learner:
    """A copy of a compiled learner, which has had some lessons."""

    def __init__(self, name, lessons):
        self.module, self.x = __import__(name), [50] * __import__(name).sizes[0]
        for _ in range(lessons):
            self.module.learn(self.x, 0)
        self.save = self.module.save

    def parts(self):
        return self.module.steps, list(self.module.forward_fixed(self.x))


def _versions(sizes):
    """Without sizes, they are compiled modules of these names, and `booted` restores them."""
    models = {}
    for seed, name in enumerate(("old", "new", "newer")):
        if sizes:
            models[name] = micronn.IntegerNetwork(sizes, [(0, 100)] * sizes[0], seed=seed)
        else:
            models[name] = _Learner(name, 1 + seed)
    return models


def _booted(like):
    if isinstance(like, _Learner):
        __import__("booted").restore(PATH)
        return _Learner("booted", 0)
    return micronn.load(PATH)


def _write(path, content):
    with open(path, "wb") as file:
        file.write(content)


def _disk(filesystem, model):
    with Flash.formatted(filesystem, _BLOCKS[filesystem]) as flash:
        for i, path in enumerate(sorted(_OTHERS)):
            _write(path, _OTHERS[path])
            if model and i == 2:
                model.save(PATH)
    return flash.image


def _cuts(filesystem, image, model, tear):
    """The disk after a cut at each write of a save, and last after the whole save."""
    cut = 0
    while True:
        with Flash(filesystem, image, cut, tear) as flash:
            try:
                model.save(PATH)
            except OSError:
                assert flash.failed, "the save failed while the power was on"
        yield flash.image
        if not flash.failed:
            return
        cut += 1


def _loaded(models):
    """The name of the model that loads."""
    try:
        parts = _booted(models["old"]).parts()
    except (OSError, ValueError):
        return "none"
    return next((name for name in models if models[name].parts() == parts), "mixed")


def _is_intact(path):
    try:
        with open(path, "rb") as file:
            return file.read() == _OTHERS[path]
    except OSError:
        return False


def _free_blocks():
    block, _, _, free = os.statvfs("/disk")[:4]
    return free * block // BLOCK


def one_cut(filesystem, sizes, tear, first_save=False):
    """For each cut: what loads, how many other files are damaged, and the blocks lost for good."""
    models, outcomes = _versions(sizes), []
    image = _disk(filesystem, None if first_save else models["old"])
    for damaged in _cuts(filesystem, image, models["new"], tear):
        with Flash(filesystem, damaged):
            outcome = {"loads": _loaded(models)}
            outcome["others"] = sum(not _is_intact(path) for path in _OTHERS)
            try:
                models["newer"].save(PATH)
                outcome["saves"] = _loaded(models) == "newer"
            except OSError:
                outcome["saves"] = False
            outcome["free"] = _free_blocks()
            outcomes.append(outcome)
    for outcome in outcomes:
        outcome["leaked"] = outcomes[-1]["free"] - outcome["free"]
    return outcomes


def two_cuts(filesystem, sizes, tear):
    """Counts of (what loads after a cut, what loads after another in the next save, others whole).

    A log is written in between, to take any blocks that the first cut left wrongly free.
    """
    models, counts = _versions(sizes), {}
    image = _disk(filesystem, models["old"])
    for damaged in _cuts(filesystem, image, models["new"], tear):
        with Flash(filesystem, damaged) as flash:
            first = _loaded(models)
            _write("/disk/log.txt", b"log" * 300)
        for again in _cuts(filesystem, flash.image, models["newer"], tear):
            with Flash(filesystem, again), open("/disk/log.txt", "rb") as log:
                whole = log.read() == b"log" * 300 and all(map(_is_intact, _OTHERS))
                key = first, _loaded(models), whole
            counts[key] = counts.get(key, 0) + 1
    return counts


def full_disk(filesystem, sizes, saves):
    """As the disk fills, a block at a time: (free blocks, saves that succeed, what loads)."""
    models, outcomes = _versions(sizes), []
    image = _disk(filesystem, models["old"])
    while True:
        with Flash(filesystem, image):
            free, succeeded = _free_blocks(), 0
            for _ in range(saves):
                try:
                    models["new"].save(PATH)
                    succeeded += 1
                except OSError:
                    pass
            outcomes.append((free, succeeded, _loaded(models)))
        with Flash(filesystem, image) as flash:
            try:
                with open("/disk/filler", "ab") as file:
                    for _ in range(max(1, free - 24)):
                        file.write(b"\xff" * BLOCK)
            except OSError:
                return outcomes
        image = flash.image
