"""Runs a repository's setup or refresh commands, and explains a failure."""

import json
from collections.abc import Sequence

from nightcrew.domain.events import Emit, note
from nightcrew.redact import redact
from nightcrew.sandbox.workspace import CommandResult, SetupFailed, Workspace, allowing

SETUP_SECONDS = 45 * 60
KEEP_BYTES = 6000


async def run_setup(box: Workspace, key: str, commands: Sequence[str], emit: Emit) -> None:
    """`key` is the name of these commands in agent.yml."""
    for command in commands:
        await emit(note(f"Running {key}: {command}"))
        result = await box.run(command, timeout_seconds=SETUP_SECONDS, keep_bytes=KEEP_BYTES)
        if result.exit_code:
            raise SetupFailed(
                command,
                f"A {key} command {_cause(result)}.",
                output=redact(f"$ {command}\n{result.output}"),
                config=_remedy(box, key, commands, result),
            )


def _cause(result: CommandResult) -> str:
    if result.killed_for:
        return f"was killed at the sandbox's limit on {result.killed_for}"
    if result.timed_out:
        return f"did not end in {SETUP_SECONDS // 60} minutes"
    return f"failed with status {result.exit_code}"


def _remedy(box: Workspace, key: str, commands: Sequence[str], result: CommandResult) -> str:
    if result.killed_for:
        return "resources: large  # a profile that the operator has defined"
    if box.gateway.blocked:
        return allowing(box.gateway.blocked)
    listed = "".join(f"\n  - {json.dumps(command, ensure_ascii=False)}" for command in commands)
    return f"packages: []  # system packages that these commands need\n{key}:{listed}"
