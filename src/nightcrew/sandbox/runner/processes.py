"""Starts, reaps and kills the processes of the sandbox."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import sys
import traceback
from typing import Callable, Mapping, Sequence

from .layout import WORKSPACE, Refused

REFUSED_STATUS = 3
MAX_DESCRIPTOR = 1024
Descriptors = Sequence[int]  # stdin, stdout and stderr

_children: dict[int, Child] = {}


class Child:
    """The leader of a session of its own."""

    def __init__(self, pid: int, popen: subprocess.Popen[bytes] | None = None) -> None:
        self.pid = pid
        self.popen = popen
        self.exited = asyncio.Event()
        self.exit_code = 0
        self.killed_for: str | None = None
        _children[pid] = self

    def kill(self) -> None:
        """End it and all that it started, also what moved to another group or session."""
        _signal(-self.pid, signal.SIGSTOP)  # so that nothing forks away while we look
        family = {self.pid}
        table = _process_table()
        while more := {pid for pid, ties in table.items() if ties & family} - family:
            family |= more
        for pid in (-self.pid, *family):
            _signal(pid, signal.SIGKILL)


def execute(argv: Sequence[str], env: Mapping[str, str], descriptors: Descriptors) -> Child:
    stdin, stdout, stderr = descriptors
    try:
        popen = subprocess.Popen(
            argv,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=WORKSPACE,
            env=_environment(env),
            start_new_session=True,
        )
    except BlockingIOError:  # the limit on processes, which the caller can mend
        raise
    except (OSError, ValueError) as error:
        raise Refused(f"{argv[0]} could not be started: {error}") from None
    # When memory runs out, the kernel is to pick a command and not the runner.
    with contextlib.suppress(OSError), open(f"/proc/{popen.pid}/oom_score_adj", "w") as score:
        score.write("1000")
    return Child(popen.pid, popen)


def fork(task: Callable[[], None], descriptors: Descriptors) -> Child:
    """Run blocking code in a copy of the runner, where it holds up nothing and can be killed."""
    if pid := os.fork():
        return Child(pid)
    status = 1
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for target, descriptor in enumerate(descriptors):
            os.dup2(descriptor, target)
        os.closerange(3, MAX_DESCRIPTOR)
        task()
        sys.stdout.flush()
        status = 0
    except Refused as refusal:
        print(refusal, file=sys.stderr, flush=True)
        status = REFUSED_STATUS
    except Exception:  # noqa: BLE001 (the top of this process)
        traceback.print_exc()
    finally:
        os._exit(status)


def reap() -> None:
    """Collect every process that ended. Orphans come to PID 1 too."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            pid, status = ended
            if child := _children.pop(pid, None):
                killed = os.WIFSIGNALED(status)
                child.exit_code = 128 + os.WTERMSIG(status) if killed else os.WEXITSTATUS(status)
                if child.popen:
                    child.popen.returncode = child.exit_code
                child.exited.set()


def kill_all() -> None:
    """End every process of the sandbox's user but the runner, in one step."""
    _signal(-1, signal.SIGKILL)


def _signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _process_table() -> dict[int, set[int]]:
    """The parent and the session of each process."""
    table = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            table[int(name)] = {int(fields[1]), int(fields[3])}
    return table


def _environment(given: Mapping[str, str]) -> dict[str, str]:
    """A value may name its own variable to extend it, as in `bin:$PATH`. Other `$` are text."""
    env = dict(os.environ)
    for name, value in given.items():
        if "$" in value:
            own = re.escape(name)
            value = env.get(name, "").join(re.split(rf"\${own}\b|\$\{{{own}\}}", value))
        env[name] = value
    return env
