import pytest
from click.testing import CliRunner

from nightcrew.cli import images, init
from nightcrew.repo.config import parse_config

FILES = {"app.py": "x = 1\n", "tests/test_app.py": "import app\ndef test_x(): assert app.x == 1\n"}


@pytest.fixture
def invoke(sandbox_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = CliRunner(env={"NIGHTCREW_HOME": str(sandbox_home)}, catch_exceptions=False)
    return lambda module, *words: runner.invoke(module.command, list(map(str, words)))


def test_init_tries_what_it_detected_and_writes_it_down(invoke, make_repo):
    repo = make_repo(FILES)
    result = invoke(init, repo.path / "tests")
    assert result.exit_code == 0
    assert "python 3.11" in result.stdout
    assert "tests: passed" in result.stdout
    config = parse_config((repo.path / ".github/agent.yml").read_bytes())
    assert config.checks["tests"].focused == "python -m pytest {files}"
    assert repo.git("status", "--porcelain") == "?? .github/"


def test_an_existing_file_is_tried_and_kept_unless_forced(invoke, make_repo):
    repo, mine = make_repo(FILES), "checks: {lint: echo untidy && false}\n"
    repo.write({".github/agent.yaml": mine})
    file = repo.path / ".github/agent.yaml"
    result = invoke(init, repo.path)
    assert result.exit_code == 1
    assert "    untidy\nlint: failed" in result.stdout
    assert file.read_text() == mine
    assert "pytest" in invoke(init, repo.path, "--force", "--no-try", "--dry-run").stdout
    assert file.read_text() == mine
    invoke(init, repo.path, "--force", "--no-try")
    assert "pytest" in file.read_text()
    assert list(file.parent.iterdir()) == [file]


def test_init_needs_a_repository(invoke, tmp_path):
    result = invoke(init, tmp_path)
    assert result.exit_code == 2
    assert "not in a git repository" in result.stderr


def test_images_build_takes_stacks_by_name(invoke):
    assert invoke(images, "build", "python").stdout.startswith("python: ready")
    result = invoke(images, "build", "python", "nodejs")
    assert result.exit_code == 2
    assert "Did you mean `node`?" in result.stderr
