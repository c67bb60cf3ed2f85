import json
import re
import shlex
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from babysit.agent import skill
from babysit.cli.skill import command
from babysit.config.project import bundled
from babysit.model.errors import BabysitError
from tests.support.workspace import QUIET_MACHINE

TEXT = skill.skill_text()
BLOCKS = re.findall(r"(?ms)^ *```(\w+)\n(.*?)^ *```", TEXT)
COMMANDS = [line.strip() for language, block in BLOCKS if language == "sh" for line in block.splitlines()]
COMMANDS += re.findall(r"`(babysit stop[^`]*)`", TEXT)
REPOSITORY = Path(__file__).parents[2]


def install(*arguments):
    return CliRunner().invoke(command, ["install", *arguments])


@pytest.fixture
def copies(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    return [workspace.root / folder / "skills/babysit-training/SKILL.md" for folder in (".claude", ".agents")]


def test_the_reference_validator_accepts_it_as_shipped_and_as_installed(copies):
    validate = pytest.importorskip("skills_ref").validate
    assert install().exit_code == 0
    assert [validate(path) for path in (bundled("skills") / skill.NAME, *(copy.parent for copy in copies))] == [[]] * 3


def test_user_installs_in_the_home_folder(copies, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    install("--user")
    assert [path.read_text() for path in tmp_path.glob("home/.*/skills/*/SKILL.md")] == [TEXT, TEXT]
    assert not copies[0].exists()


def test_an_old_copy_is_updated_and_an_edited_one_is_not(copies, monkeypatch):
    install()
    assert install().output.count("up to date") == 2
    copies[0].write_text("mine")
    monkeypatch.setattr(skill, "skill_text", lambda: "newer")
    refusal = install().exception
    assert isinstance(refusal, BabysitError) and "--force" in str(refusal)
    assert [copy.read_text() for copy in copies] == ["mine", "newer"]

    assert install("--force").exit_code == 0
    assert copies[0].read_text() == "newer"
    assert [backup.read_text() for backup in copies[0].parent.glob("*.bak")] == ["mine"]


def test_the_repository_is_a_plugin_that_holds_the_skill():
    plugin, market = (
        json.loads((REPOSITORY / ".claude-plugin" / name).read_text()) for name in ("plugin.json", "marketplace.json")
    )
    [entry] = market["plugins"]
    assert market["name"] and market["owner"]["name"] and entry["name"] == plugin["name"]
    assert (REPOSITORY / entry["source"] / "skills" / skill.NAME / "SKILL.md").read_text() == TEXT


def test_an_agent_fixes_a_bug_with_the_skills_commands_alone(workspace):
    """Every command that the skill shows is run here, as it is written."""
    unused = set(COMMANDS)

    def run(start):
        shown = next(line for line in sorted(COMMANDS) if line.startswith(start))
        unused.discard(shown)
        return workspace.babysit(*shlex.split(shown)[1:])

    script = workspace.script("toy.py")
    # The bug strikes on every launch until the script is edited.
    script.write_text(script.read_text().replace('default="none"', 'default="bug"').replace("faulty and step", "step"))
    workspace.write("babysit.yaml", QUIET_MACHINE)
    workspace.write("hold-25", "")

    assert run("babysit run").returncode == 0
    woken = run("babysit wait")
    assert (woken.returncode, woken.stdout[:15]) == (2, "NEEDS ATTENTION")
    assert "KeyError" in run("babysit check --verbose").stdout
    assert run("babysit explain").returncode == 0

    file, line = re.findall(r"(?m)^ +> (\S+\.py):(\d+):", woken.stdout)[-1]
    source = workspace.read(file).splitlines()
    assert '{}["label"]' in source[int(line) - 1]
    source[int(line) - 1] = source[int(line) - 1].replace('{}["label"]', '{}.get("label")')
    (workspace.root / file).write_text("\n".join(source))

    assert woken.stdout.endswith(": babysit restart train\n")
    restarted = run("babysit restart")
    assert (restarted.returncode, restarted.stdout[:12]) == (0, "ACTION TAKEN")
    assert [launch["from"] for launch in workspace.launches()] == [0, 10]

    issue = workspace.root / re.search(r"issues/\S+\.md", restarted.stdout)[0]
    issue.write_text(issue.read_text().replace("## Fix\n", "## Fix\n\nA batch may have no label.\n"))
    assert run("babysit check --fix --dry-run").stdout.startswith("HEALTHY")
    assert run("babysit check --fix").stdout.startswith("HEALTHY")

    (workspace.root / "hold-25").unlink()
    ended = run("babysit wait")
    assert (ended.returncode, ended.stdout[:12]) == (0, "RUN COMPLETE")
    assert yaml.safe_load(issue.read_text().split("---")[1])["status"] == "resolved"
    assert "A batch may have no label." in issue.read_text()
    assert run("babysit stop").returncode == 0

    rule, config = (block for language, block in BLOCKS if language == "yaml")
    workspace.write("ops/rules/bad-shard.yaml", rule)
    workspace.write("babysit.yaml", config)
    assert run("babysit rules test").stdout == "2 passed, 0 failed\n"
    assert set(yaml.safe_load(rule)) <= set(json.loads(run("babysit schema").stdout)["properties"])
    assert not unused
