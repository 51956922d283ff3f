import json

import pytest
from click.testing import CliRunner

from nightcrew.cli import backtest
from nightcrew.domain.errors import Halt
from nightcrew.settings import SettingError


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {"NIGHTCREW_HOME": str(tmp_path / "home"), "NIGHTCREW_MODEL": None}
    runner = CliRunner(env=variables, catch_exceptions=False)
    return lambda *words: runner.invoke(backtest.command, list(map(str, words)))


@pytest.mark.parametrize("budget", ["0", "-1", "nan", "inf"])
def test_a_budget_is_a_sum_of_money(invoke, make_repo, budget):
    result = invoke(make_repo().path, "--budget", budget)
    assert result.exit_code == 2
    assert "dollars above 0" in result.stderr


def test_a_missing_or_unknown_model_is_refused_before_any_work(invoke, make_repo):
    path = make_repo({"a.py": ""}).path
    with pytest.raises(SettingError, match="NIGHTCREW_MODEL must be set"):
        invoke(path)
    with pytest.raises(SettingError, match="the provider of acme:large"):
        invoke(path, "--model", "acme:large")


def test_a_repository_without_a_past_says_so(invoke, make_repo):
    with pytest.raises(Halt, match="no commits"):
        invoke(make_repo().path, "--dry-run")
    result = invoke(make_repo({"a.py": ""}).path, "--dry-run")
    assert result.exit_code == 1
    assert "1  no parent to start from\n\nNo commit could serve as a task." in result.stdout
    assert json.loads(invoke(make_repo({"a.py": ""}).path, "--dry-run", "--json").stdout)["head"]
