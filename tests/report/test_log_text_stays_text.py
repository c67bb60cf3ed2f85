import json

import pytest
import yaml
from markdown_it import MarkdownIt

from babysit.report.issues import with_entries, with_status
from babysit.report.redact import clean

HOSTILE = (
    "{{ 7*7 }} $(touch x) <script>a</script> [b](http://c) ``` `<i>` \\`<b>\\` "
    " --- ../../up \x1b]0;title\x07\x1b[2J\x9b status: resolved"
)


def test_hostile_log_text_and_names_are_inert_in_every_output(workspace):
    traceback = f'Traceback (most recent call last):\n  File "train.py", line 1, in f\nValueError: {HOSTILE}\n'
    workspace.write("<b> ..\x1b[1m.log", "step 1/9 loss 0.5\n" + traceback)
    outputs = {
        form: workspace.babysit("check", "--fix", "--format", form).stdout for form in ("text", "json", "markdown")
    }
    (issue,) = (text for name, text in workspace.issues().items() if name.startswith("traceback-in-b"))
    for text in (*outputs.values(), issue, json.loads(outputs["json"])["findings"][0]["message"]):
        assert "{{ 7" in text
        assert not {"\x1b", "\x07", "\x9b"} & set(text)
    _, front_matter, body = issue.split("---\n", 2)
    assert yaml.safe_load(front_matter)["status"] == "open"
    for markdown in (body, outputs["markdown"]):
        html = MarkdownIt().render(markdown)
        assert not any(tag in html for tag in ("<script", "<a ", "<b>", "<i>", "<hr"))


@pytest.mark.parametrize(
    "text",
    [
        "train.py --hf_token s3cr3tvalue --lr 1",
        "train.py --wandb-api-key=s3cr3tvalue",
        "Namespace(password='s3cr3tvalue and more', lr=1)",
        '{"hub_token": "s3cr3tvalue"}',
        "jdbc:sqlserver://db;user=me;password=s3cr3tvalue;encrypt=true",
        "postgresql://me:s3cr3t@value@db:5432/optuna",
        "https://example.com/f?X-Amz-Signature=s3cr3tvalue&x=1",
        "AWS_SECRET_ACCESS_KEY=s3cr3tvalue",
        "Authorization: Bearer s3cr3tvalue",
        "using hf_s3cr3tvalueabcdefghijklmnop now",
    ],
)
def test_secrets_are_redacted(text):
    assert "s3cr3t" not in clean(text)
    assert "value" not in clean(text)


@pytest.mark.parametrize(
    "text",
    [
        "tokens: 4096 | tokens_per_sec=812",
        "eos_token='</s>' max_tokens=9",
        "hub_token=None",
        "http://127.0.0.1:6006/#a@b",
        "ms/token: 3.2",
    ],
)
def test_look_alikes_are_kept(text):
    assert clean(text) == text


def test_an_issue_that_a_person_rewrote_is_only_added_to():
    text = "---\r\nstatus: open\r\nupdated: 2020-01-01\r\nowner: me\r\n---\r\n"
    text += "## Fix\r\nMine.\r\n\r\n## Notes\r\nstatus: open\r\n"
    updated = with_status(with_entries(text, "Fix", ["tried"]), "resolved", 0)
    assert with_entries(updated, "Fix", ["tried"]) == updated
    assert updated.index("Mine.") < updated.index("- tried") < updated.index("## Notes\r\nstatus: open")
    assert "status: resolved\r\n" in updated
    assert "owner: me" in updated
