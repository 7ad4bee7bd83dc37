"""Runs `tidemark init`, and then the config that it wrote."""

import re
import tomllib


class Draft:
    def __init__(self, pipeline, *arguments):
        self.pipeline = pipeline
        self.log = pipeline.spawn("init", "-o", "new.toml", *arguments).wait().log
        self.path = pipeline.directory / "new.toml"
        self.text = self.path.read_text()
        self.config = tomllib.loads(self.text)

    def turn_on(self, keys):
        """Each setting that is off, and begins as this regular expression says."""
        self.path.write_text(re.sub(rf"^( *)#(?={keys})", r"\1", self.path.read_text(), flags=re.M))

    def turn_rules_on(self):
        self.turn_on(r"\[\[|tables|exclude|mask")

    def command(self, name, *arguments, expect=0):
        process = self.pipeline.spawn(name, "-c", self.path, *arguments)
        process.popen.wait(120)
        assert process.popen.returncode == expect, process.out_path.read_text() + process.log
        return process

    def check_and_run(self):
        self.command("check")
        return self.command("run", "--until", "now")
