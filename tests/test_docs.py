"""The manual against the product: its programs run, and its commands and settings exist."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from pipeline import PACKAGES
from pipeline.cli import app
from pipeline.config import Config, load_config
from pipeline.tables import parse_date
from tests.support.command import newsreel
from tests.support.corpus import QUICK, article_row, write_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEWSREEL = typer.main.get_command(app)
SOURCES = sorted(path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("newsreel ")]


def find_command(words):
    """Takes the command's name off `words`."""
    command = NEWSREEL
    while hasattr(command, "commands") and words:
        command = command.commands[words.pop(0)]
    return command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_settings_and_links_are_real(page, tmp_path):
    for words in commands(page):
        options = find_command(words).make_context("newsreel", words).params
        load_config(overrides=options["overrides"] or ())
    for text in blocks(page, "toml"):
        (tmp_path / "example.toml").write_text(text)
        load_config(tmp_path / "example.toml")
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link


def test_what_the_prose_and_the_messages_name_exists():
    sections = {
        name: keys for name, keys in Config().model_dump().items() if isinstance(keys, dict)
    }
    del sections["sites"]
    for path in (*PAGES, *SOURCES):
        text = path.read_text()
        for words in map(str.split, re.findall(r"`newsreel ([a-z][^`\n{]*)", text)):
            known = {name for each in find_command(words).params for name in each.opts}
            assert {word for word in words if word.startswith("--")} <= known, path
        setting = rf"(?:`|--set )({'|'.join(sections)})\.(?!py\b|md\b)(\w+)[`=]"
        for section, key in re.findall(setting, text) if path in PAGES else ():
            assert key in sections[section], path


def test_the_example_dates_are_one_day():
    table = re.search(r"(?s)## Dates\n\n(.*?)\n\n", (ROOT / "docs/import.md").read_text())[1]
    days = {str(parse_date(text).date()) for text in re.findall(r"`(.*?)`", table)}
    assert days == {"2024-01-31"}


def test_the_example_table_is_imported(tmp_path):
    (tmp_path / "articles.csv").write_text(*blocks(ROOT / "docs/import.md", "csv"))
    assert "1 new" in newsreel("import", "articles.csv", cwd=tmp_path).stdout


def test_the_example_configuration_changes_nothing_and_is_valid_uncommented(tmp_path):
    assert load_config(ROOT / "newsreel.toml") == load_config()
    text = re.sub(r"(?m)^# (?=\[|\w+ = )", "", (ROOT / "newsreel.toml").read_text())
    (tmp_path / "all.toml").write_text(text)
    assert load_config(tmp_path / "all.toml").filter.language == "cs"


def test_the_reference_tables_are_current():
    assert subprocess.call([sys.executable, ROOT / "scripts/write-reference", "--check"]) == 0


@pytest.mark.slow
def test_the_examples_run(tmp_path):
    for count in (3, 4):  # Two snapshots.
        rows = [article_row(tmp_path, number) for number in range(count)]
        newsreel("import", write_table(tmp_path, rows), *QUICK, cwd=tmp_path)
        newsreel("features", cwd=tmp_path)
    (tmp_path / "video.mp4").symlink_to("0.mp4")
    for name in ("dataset.md", "features.md"):
        for program in blocks(ROOT / "docs" / name, "python"):
            assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    local = [
        words
        for page in PAGES
        for words in commands(page)
        if words[0] in ("snapshots", "status", "verify", "report") and "--data" not in words
    ]
    outputs = {shlex.join(words): newsreel(*words, cwd=tmp_path).stdout for words in local}
    assert outputs["snapshots compare 1 2"].startswith("1 added, 0 removed")
