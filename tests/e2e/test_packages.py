"""Installs the package outside the checkout, and uses what was installed."""

import gzip
import os
import re
import shutil
import socket
import tempfile
import tomllib
from pathlib import Path

import pytest

from support.api import SocketApi
from support.installing import CHECKOUT, load_and_stream, need, run
from support.pipeline import BUILD, parse_lines, read_log

# One worker, so that the package is built once.
pytestmark = pytest.mark.xdist_group("packages")

EXAMPLES = "usr/share/doc/tidemark/examples"
BASH = "usr/share/bash-completion/completions/tidemark"
ZSH = "usr/share/zsh/vendor-completions/_tidemark"
FISH = "usr/share/fish/vendor_completions.d/tidemark.fish"
FLAG = r"(?<![\w-])--?[a-z][a-z-]*"


def dpkg(root, *arguments):
    """The scratch root has no packages of its own, so Depends is tested apart."""
    for directory in ("etc", "var/lib/dpkg"):
        (root / directory).mkdir(parents=True, exist_ok=True)
    need("dpkg", "systemd-sysusers")
    options = [f"--root={root}", f"--log={root}/log", "--force-script-chrootless,depends"]
    return run("fakeroot", "dpkg", *options, *arguments)


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    need("dpkg-shlibdeps", "file")
    directory = tmp_path_factory.mktemp("deb")
    run("cpack", "--config", BUILD / "release/CPackConfig.cmake", "-B", directory, cwd=directory)
    [package] = directory.glob("tidemark_*.deb")
    return package


@pytest.fixture
def root(deb):
    # Not tmp_path, which only we may enter.
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        root.chmod(0o755)
        dpkg(root, "--install", deb)
        yield root


@pytest.fixture(scope="module")
def flags():
    """Those in --help, by command. The program's own are under ""."""

    def listed(heading, *command):
        text = run(BUILD / "release/tidemark", *command, "--help").stdout
        return re.findall(r"^  (\S+)", text.split(f"{heading}:\n")[1].split("\n\n")[0], re.M)

    found = {
        command: set(",".join(listed("Options", *command.split())).split(","))
        for command in ["", *listed("Subcommands")]
    }
    assert {"-c", "--config", "--until"} < found["run"]
    return found


def test_the_package_loads_and_streams(root, db, t, pipeline):
    pipeline.binary = root / "usr/bin/tidemark"
    load_and_stream(db, pipeline)
    assert run("file", "--brief", pipeline.binary).stdout.endswith(", stripped\n")
    assert (root / "etc/passwd").read_text().startswith("tidemark:")
    assert (root / "usr/share/doc/tidemark/copyright").exists()
    is_bundled = "librdkafka" not in run("ldd", pipeline.binary).stdout
    assert (root / "usr/share/doc/tidemark/copyright.librdkafka").exists() == is_bundled


def test_installed_packages_satisfy_its_depends(deb):
    depends = run("dpkg-deb", "--field", deb, "Depends").stdout.strip()
    assert "libpq5 (>= " in depends
    run("dpkg-checkbuilddeps", "-I", "-d", depends, "/dev/null")


@pytest.fixture
def service(root, db, pipeline):
    """The example config as the pipeline shop, with pipeline.binary set to tidemarkctl."""
    db.sql("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
    shutil.copy(root / EXAMPLES / "example.toml", root / "etc/tidemark/shop.toml")
    (root / "etc/tidemark/shop.env").touch(0o600)
    (root / "etc/tidemark/shop.env").write_text(
        f"# A comment\n\nDATABASE_URL={db.url}?connect_timeout=9&application_name=$a\n"
    )
    directory = root / "var/lib/tidemark/shop"
    directory.mkdir(parents=True)
    if os.geteuid() == 0:
        shutil.chown(directory, "nobody")
    pipeline.binary = root / "usr/bin/tidemarkctl"
    pipeline.env["TIDEMARK_ROOT"] = str(root)
    return directory


def test_tidemarkctl_reaches_the_pipeline_as_its_user(service, db, pipeline):
    pipeline.env["PGOPTIONS"] = "--the-callers-own"
    pipeline.spawn("shop", "check").wait()
    process = pipeline.spawn("shop", "run")
    SocketApi(path=service / "shop/control.sock").wait_for_phase("streaming")
    assert (service / "shop/control.sock").owner() == service.owner()
    assert db.rows("SELECT FROM pg_stat_replication WHERE application_name = '$a'")
    db.sql("INSERT INTO orders VALUES (2)")
    pipeline.spawn("shop", "wait", "--lsn", "now").wait()
    assert [event["op"] for event in parse_lines(read_log(service / "changes"))] == [
        "read",
        "insert",
    ]
    assert "streaming" in pipeline.spawn("shop", "status").wait().out_path.read_text()
    process.stop()
    pipeline.spawn("shop", "drop").wait()


def test_tidemarkctl_refuses_what_systemd_would_read_differently(root, service, pipeline):
    assert "there is no" in pipeline.spawn("other", "status").wait(2).log
    for line in ("A=secret\\b", 'A="secret\\b"', "A='secret", "export A=secret"):
        (root / "etc/tidemark/shop.env").write_text(f"B='x\\y'\nC = \"z\" \nD=\n{line}")
        log = pipeline.spawn("shop", "status").wait(2).log
        assert "line 4 of" in log
        assert "secret" not in log


def test_purge_warns_of_a_slot_and_keeps_what_drops_it(deb, root, service, db, pipeline):
    slots = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
    pipeline.spawn("shop", "run", "--until", "now").wait()
    assert f"pg_drop_replication_slot('{db.value(slots)}')" in dpkg(root, "-P", "tidemark").stderr
    assert not (root / "usr/bin/tidemark").exists()

    dpkg(root, "--install", deb)
    pipeline.spawn("shop", "drop").wait()
    assert not db.rows(slots)
    assert "slot" not in dpkg(root, "-P", "tidemark").stderr
    assert read_log(service / "changes")


def render(page):
    env = {"MANWIDTH": "80", "LC_ALL": "C.UTF-8"}
    done = run("man", "--warnings=w", "--local-file", page, env=env)
    assert done.stderr == ""
    return done.stdout


def test_the_man_page_covers_every_command_flag_and_variable(root, flags):
    render(root / "usr/share/man/man1/tidemarkctl.1.gz")
    page = root / "usr/share/man/man1/tidemark.1.gz"
    text = render(page)
    common = set(re.findall(FLAG, text.split("\nCOMMANDS\n")[0]))
    parts = re.split(r"^\.SS (\S+)", gzip.decompress(page.read_bytes()).decode(), flags=re.M)
    parts = [part.split("\n.SH")[0].replace("\\-", "-") for part in parts[1:]]
    sections = {"": ""} | dict(zip(parts[::2], parts[1::2], strict=True))
    assert sections.keys() == flags.keys()
    for command, section in sections.items():
        assert flags[command] <= common | set(re.findall(FLAG, section)), command

    source = "".join(path.read_text() for path in (CHECKOUT / "src").rglob("*.cpp"))
    for variable in re.findall(r'environment_variable\("(\w+)"', source):
        assert variable in text


@pytest.mark.parametrize("file", [ZSH, FISH], ids=["zsh", "fish"])
def test_completions_name_every_command_and_flag(root, flags, file):
    text = (root / file).read_text()
    if file == FISH:
        commands = re.findall(r"^__tidemark_command (\S+)", text, re.M)
        text = text.replace(" -l ", " --").replace(" -s ", " -")
    else:
        commands = re.findall(r"^  '([a-z][a-z-]*):", text, re.M)
    assert {"", *commands} == flags.keys()
    assert set().union(*flags.values()) <= set(re.findall(FLAG, text))


def test_bash_completes(root, flags):
    def complete(*words):
        script = (
            'source "$0"; COMP_WORDS=(tidemark "$@"); COMP_CWORD=$#; '
            'read -ra how < <(complete -p tidemark); "${how[2]}"; echo "${COMPREPLY[@]}"'
        )
        return set(run("bash", "-c", script, root / BASH, *words, cwd=root).stdout.split())

    for command, expected in flags.items():
        assert complete(*command.split(), "-") == expected
    assert complete("") - flags[""] == flags.keys() - {""}
    assert complete("run", "--format", "d") == {"debezium"}
    assert complete("run", "--log-level", "=", "w") == {"warning"}
    assert complete("run", "-c", "etc/tid") == {"etc/tidemark"}
    assert complete("run", "--source", "") == set()


def test_systemd_accepts_the_unit_and_finds_it_hardened(root):
    units = root / "usr/lib/systemd/system"
    drop_ins = root / "etc/systemd/system/tidemark@shop.service.d"
    drop_ins.mkdir(parents=True)
    shutil.copy(root / EXAMPLES / "postgresql.conf", drop_ins)
    (units / "sysinit.target").write_text("[Unit]\n")
    (units / "postgresql@.service").write_text("[Service]\nExecStart=tidemark\n")
    in_root, unit = f"--root={root}", "tidemark@shop.service"

    done = run("systemd-analyze", "verify", in_root, "--man=no", unit)
    assert done.stdout + done.stderr == ""
    # The threshold is in tenths, on a scale from 0 to 10.
    run("systemd-analyze", "security", in_root, "--offline=yes", "--threshold=13", unit)
    run("systemctl", in_root, "enable", unit)
    assert (drop_ins.parent / "postgresql@15-main.service.wants" / unit).is_symlink()


def test_it_notifies_systemd(db, t, pipeline):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        name = f"tidemark-test-{os.getpid()}"
        systemd.bind(f"\0{name}")
        systemd.settimeout(30)

        def receive_until(line):
            seen = []
            while line not in seen:
                seen += systemd.recv(4096).decode().splitlines()
            return seen

        process = pipeline.start(env={"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "400000"})
        assert "READY=1" in receive_until("STATUS=streaming")
        for _ in range(3):
            assert "STOPPING=1" not in receive_until("WATCHDOG=1")
        process.popen.terminate()
        receive_until("STOPPING=1")
    process.wait()


def test_the_kubernetes_examples_config_runs(db, pipeline):
    manifest = (CHECKOUT / "packaging/kubernetes/tidemark.yaml").read_text()
    pipeline.config = tomllib.loads(manifest.split("tidemark.toml: |\n")[1].split("---")[0])
    pipeline.config["sinks"]["events"]["url"] = "file:log"
    del pipeline.config["api"]
    pipeline.env["DATABASE_URL"] = db.url
    db.sql("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
    pipeline.catch_up()
    assert pipeline.summary() == [("read", {"id": 1})]
    pipeline.command("drop").wait()
