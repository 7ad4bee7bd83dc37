"""Drives disk_shim.cpp, to stall or fail syncs, to fill a disk and to cut the power."""

import os

from support.pipeline import BUILD


class Disk:
    def __init__(self, pipeline):
        self.pipeline = pipeline
        self.control = pipeline.directory / "shim"
        self.control.mkdir()
        shim = BUILD / "release/libdisk_shim.so"
        pipeline.env |= {"LD_PRELOAD": str(shim), "DISK_SHIM": str(self.control)}

    def stall(self):
        (self.control / "stall").touch()

    def fail(self, *, once=False):
        (self.control / ("fail-once" if once else "fail")).touch()

    def fill(self, directory):
        (self.control / "full").symlink_to(directory.resolve())

    def refused_writes(self):
        record = self.control / "refused"
        return record.stat().st_size if record.exists() else 0

    def heal(self):
        for name in ("stall", "fail", "full"):
            (self.control / name).unlink(missing_ok=True)

    def trace(self):
        return [line.split() for line in (self.control / "trace").read_text().splitlines()]

    def cut_power(self):
        """Throws away every byte of the log that was not synced."""
        synced = {path: int(size) for _, path, size in self.trace()}
        for segment in self.pipeline.log_dir.glob("*.jsonl"):
            os.truncate(segment, synced.get(str(segment.resolve()), 0))
        self.heal()
