"""The operator's manual and the files in deploy/ say what the code does."""

import re
from pathlib import Path

from nightcrew.settings import Settings, load_settings, variable

ROOT = Path(__file__).parents[1]
NAMES = {variable(name): name for name in Settings.model_fields if name != "provider_keys"}
PAGE = (ROOT / "docs/operations.md").read_text()
ROWS = re.findall(r"(?m)^\| `([A-Z_]+)` \| (?:`(.*?)` )?\|", PAGE)


def test_every_setting_has_one_row():
    assert sorted(name for name, _ in ROWS) == sorted(NAMES)


def test_the_stated_defaults_are_the_real_ones():
    stated, real = load_settings({k: v for k, v in ROWS if v}), load_settings({})
    assert dict(stated) == dict(real)
    unstated = {NAMES[name] for name, default in ROWS if not default}
    assert {name for name in unstated if getattr(real, name)} == {"profiles"}


def test_the_deployment_names_only_settings_that_exist():
    files = [file for file in (ROOT / "deploy").rglob("*") if file.suffix != ".pyc"]
    text = "".join(file.read_text() for file in files if file.is_file() and file.name != ".env")
    named = set(re.findall(r"NIGHTCREW_\w+", text + PAGE))
    assert named
    assert named <= NAMES.keys()
