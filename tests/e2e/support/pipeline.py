"""Runs the binary as a user would."""

import json
import os
import re
import signal
import subprocess
import threading
from contextlib import contextmanager, nullcontext, suppress
from decimal import Decimal
from itertools import count, takewhile
from pathlib import Path

from harness.waiting import PATIENCE, wait_until
from support.api import SocketApi

BUILD = Path(__file__).parents[3] / "build"
INHERITED = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("PG", "TIDEMARK_CRASH", "STATE_DIRECTORY"))
} | {"no_proxy": "*"}


CRASHED = 70


def crash_at(point, batches=0):
    return {"TIDEMARK_CRASH_AT": point, "TIDEMARK_CRASH_AFTER_BATCHES": str(batches)}


def to_toml(value):
    if isinstance(value, list):
        return "[" + ", ".join(map(to_toml, value)) + "]"
    if isinstance(value, dict):
        members = (f"{json.dumps(key)} = {to_toml(item)}" for key, item in value.items())
        return "{" + ", ".join(members) + "}"
    return json.dumps(value, ensure_ascii=False)


def parse_lines(data):
    """Whole lines only, and no number passes through a float."""
    return [json.loads(line, parse_float=Decimal) for line in data.split(b"\n")[:-1]]


def read_log(directory):
    return b"".join(path.read_bytes() for path in sorted(directory.glob("*.jsonl")))


class Process:
    def __init__(self, command, directory, number, env, stdout):
        self.out_path = directory / f"{number:03}.out"
        self._log_path = directory / f"{number:03}.log"
        self._api = None
        with self.out_path.open("wb") as out, self._log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *command],
                cwd=directory,
                env=INHERITED | env,
                stdin=subprocess.DEVNULL,
                stdout=out if stdout is None else stdout,
                stderr=log,
            )

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    @property
    def events(self):
        return parse_lines(self.out_path.read_bytes())

    @property
    def running(self):
        return self.popen.poll() is None

    def open_files(self):
        paths = []
        for link in Path(f"/proc/{self.popen.pid}/fd").iterdir():
            # It may have been closed since it was listed.
            with suppress(FileNotFoundError):
                paths.append(link.readlink())
        return paths

    def wait(self, expect=0):
        code = self.popen.wait(2 * PATIENCE)
        assert code == expect, f"exit code {code}:\n{self.log}"
        return self

    def wait_for_log(self, text, count=1):
        """Only for what the log alone tells a user."""
        wait_until(
            lambda: self.log.count(text) >= count or not self.running, f"{text!r} in the log"
        )
        assert self.log.count(text) >= count, self.log
        return self

    def status(self):
        """From this process's own socket, wherever its state is. None until it listens."""
        if self._api:
            return self._api.status_if_any()
        for path in self.out_path.parent.rglob("control.sock"):
            api = SocketApi(path=path, pid=self.popen.pid)
            if status := api.status_if_any():
                self._api = api
                return status
        return None

    def metrics(self):
        self.wait_for_status(bool)
        return self._api.metrics()

    def wait_for_status(self, condition, what="a status"):
        def is_met():
            assert self.running, self.log
            return (status := self.status()) and condition(status)

        wait_until(is_met, what)
        return self

    def wait_until_streaming(self):
        return self.wait_for_status(lambda status: status["phase"] == "streaming", "the stream")

    def stop_when_parked(self):
        """Gives the cause and the fix of the first lane that parks."""
        parked = []

        def has_parked(status):
            parked[:] = [sink["error"] for sink in status["sinks"] if sink["lane"] == "parked"]
            return parked

        self.wait_for_status(has_parked, "a parked lane").stop()
        return "{cause}. Fix: {fix}".format(**parked[0])

    def wait_for_trouble(self, words):
        """Until the status names it, as a problem or among its latest errors."""
        return self.wait_for_status(lambda status: words in json.dumps(status), repr(words))

    def wait_for_sink_error(self, words):
        """Until a sink's own entry names it. The log has it before the state and that entry do."""
        return self.wait_for_status(
            lambda status: any(words in json.dumps(sink["error"]) for sink in status["sinks"]),
            repr(words),
        )

    def wait_for_backfill(self):
        return self.wait_for_status(
            lambda status: status["load"] and status["load"]["kind"] == "backfill", "a backfill"
        )

    @contextmanager
    def reconnecting(self):
        """The block breaks the session. Its end waits until another one streams."""

        def failures(metrics):
            return sum(count for name, count in metrics.items() if "_retries_total" in name)

        def streams_again():
            metrics = self.metrics()
            return failures(metrics) > before and metrics['phase phase="streaming"']

        before = failures(self.metrics())
        yield
        wait_until(streams_again, "another session to stream")

    def terminate(self):
        """Sends SIGTERM and waits until it has arrived, so that a second one counts as another."""

        def is_pending():
            status = Path(f"/proc/{self.popen.pid}/status").read_text()
            return int(re.search(r"ShdPnd:\s(\w+)", status)[1], 16) >> (signal.SIGTERM - 1) & 1

        self.popen.terminate()
        wait_until(lambda: not self.running or not is_pending(), "the signal to arrive")
        return self

    def stop(self, expect=0):
        self.popen.send_signal(signal.SIGTERM)
        return self.wait(expect)

    def kill(self):
        self.popen.kill()
        return self.wait(-signal.SIGKILL)


class Pipeline:
    """By default, table t into a file sink."""

    def __init__(self, url, directory, build="release"):
        self.binary = BUILD / build / "tidemark"
        self.directory = directory
        self.log_dir = directory / "log"
        self.state_file = directory / ".tidemark/default/state.json"
        self.source = {"url": url, "tables": ["t"]}
        self.sink = {"url": "file:log"}
        self.config = {
            "source": self.source,
            "sinks": {"out": self.sink},
            "retry": {"max_backoff": "200ms"},
        }
        self.env = {"XDG_STATE_HOME": str(self.directory / ".notes")}
        self.processes = []

    def spawn(self, *arguments, env=None, stdout=None, prefix=()):
        command = [*prefix, self.binary, *arguments]
        env = self.env | (env or {})
        self.processes.append(Process(command, self.directory, len(self.processes), env, stdout))
        return self.processes[-1]

    def write_config(self):
        lines = (f"{key} = {to_toml(value)}\n" for key, value in self.config.items())
        # A process that has just been started may be reading it.
        draft = self.directory / f"{threading.get_ident()}.draft"
        draft.write_text("".join(lines))
        draft.replace(self.directory / "tidemark.toml")

    def command(self, name, *arguments, **options):
        self.write_config()
        return self.spawn(name, "-c", "tidemark.toml", *arguments, **options)

    def start(self, *arguments, **options):
        return self.command("run", *arguments, **options)

    def stream(self, **options):
        return self.start(**options).wait_until_streaming()

    @contextmanager
    def steady_batches(self):
        """In the block's runs, batches end at their limits, and not where a thread was held up."""
        before = self.config.get("batch", {})
        self.config["batch"] = {"linger": "2s"} | before
        try:
            yield
        finally:
            self.config["batch"] = before
            if not before:
                del self.config["batch"]

    def catch_up(self, expect=0, **options):
        # A crash point counts batches.
        with self.steady_batches() if expect == CRASHED else nullcontext():
            return self.start("--until", "now", **options).wait(expect)

    def refusal(self, expect=1):
        return self.catch_up(expect).log

    def server_settings(self, **settings):
        """For Tidemark's connections only."""
        self.env["PGOPTIONS"] = " ".join(f"-c {name}={value}" for name, value in settings.items())

    def saved_state(self):
        """Each item that counts, oldest first. Empty while a save makes them disagree."""
        changes = (self.state_file.with_name(f"changes-{n}.json") for n in count(1))
        progress = self.state_file.parent.glob("progress.json")
        try:
            paths = [self.state_file, *takewhile(Path.exists, changes), *progress]
            items = [json.loads(path.read_text()) for path in paths]
        except FileNotFoundError:
            return []
        return [
            item
            for place, item in enumerate(items)
            if item["id"] == items[0]["id"] and item.get("after", -1) == place - 1
        ]

    @property
    def events(self):
        return parse_lines(read_log(self.log_dir))

    def summary(self):
        return [(event["op"], event["new"] or event["old"]) for event in self.events]

    def close(self):
        for process in self.processes:
            process.popen.kill()
            process.popen.wait()
            # Shown only if the test failed.
            print(f"--- {process.out_path.stem}\n{process.log[-4000:]}")
        for words in ("ThreadSanitizer", "transaction in progress"):
            assert not any(words in process.log for process in self.processes), words
