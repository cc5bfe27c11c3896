"""The manual agrees with the files, targets and code that it speaks of."""

import re
import textwrap
import tomllib

import pytest
import yaml

from tests.support.docs import ROOT, blocks
from trainop.cli import main
from trainop.files.manifests import load_model
from trainop_api import Failure, FailureCategory, RunPolicy, WaitingReason

PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
each_page = pytest.mark.parametrize(
    "page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT))
)


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```$", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)$", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_excerpts_are_in_their_files(page):
    for path, code in re.findall(
        r"(?ms)^<!-- file: (\S+) -->\n```\w*\n(.*?)^```$", page.read_text()
    ):
        source = (ROOT / path).read_text()
        assert any(textwrap.indent(code, " " * depth) in source for depth in range(0, 17, 2)), code


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_make_targets_and_source_files_exist(page):
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    assert set(re.findall(r"(?m)(?:^|`)make ([\w-]+)", page.read_text())) <= set(targets)
    for path in re.findall(r"`((?:kubeloop|trainop)/[\w/]+\.py)`", page.read_text()):
        assert (ROOT / "operator" / path).exists(), path


def test_the_contents_list_every_page():
    listed = set(re.findall(r"\]\(([\w/-]+\.md)\)", (ROOT / "docs/index.md").read_text()))
    pages = {str(page.relative_to(ROOT / "docs")) for page in (ROOT / "docs").rglob("*.md")}
    assert listed == pages - {"index.md"}


def test_the_changelog_starts_with_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.findall(r"(?m)^## (.*)$", (ROOT / "CHANGELOG.md").read_text())[0] == version


def test_the_security_page_names_every_role():
    files = (file for file in (ROOT / "config").rglob("*.yaml") if "chart" not in file.parts)
    texts = (text for file in files if "\nrules:" in (text := file.read_text()))
    objects = [obj for text in texts for obj in yaml.safe_load_all(text)]
    roles = {obj["metadata"]["name"] for obj in objects if obj["kind"].endswith("Role")}
    rows = re.findall(r"(?m)^\| (.*?) \|", (ROOT / "docs/security.md").read_text())
    assert "trainop" in roles and roles <= set(re.findall(r"`([\w-]+)`", " ".join(rows)))


def test_the_cron_job_example_stays_short():
    assert len((ROOT / "examples/cronjob.py").read_text().splitlines()) <= 120


def test_the_job_on_the_page_about_jobs_renders(tmp_path, capsys):
    (manifest,) = blocks("docs/jobs.md", "yaml")
    (tmp_path / "job.yaml").write_text(manifest)

    assert main(["render", str(tmp_path / "job.yaml")]) == 0

    kinds = [each["kind"] for each in yaml.safe_load_all(capsys.readouterr().out)]
    assert sorted(kinds) == ["Pod"] * 3 + ["Service"] * 3


def test_the_failure_policy_in_the_manual_is_valid_and_shows_every_field(tmp_path):
    (text,) = blocks("docs/fault-tolerance.md", "yaml")
    (tmp_path / "policy.yaml").write_text(text)

    policy = load_model(tmp_path / "policy.yaml", RunPolicy).failure_policy

    assert [name for name, value in policy if value is None] == []


def test_the_waiting_reasons_are_documented_in_their_order():
    section = (ROOT / "docs/jobs.md").read_text().split("## Why a job waits")[1].split("\n## ")[0]

    assert re.findall(r"(?m)^\| `(\w+)` \|", section) == list(WaitingReason)


def test_every_failure_category_is_documented():
    section = (ROOT / "docs/failures.md").read_text().split("## Categories")[1].split("\n## ")[0]

    assert re.findall(r"(?m)^\| `(\w+)` \|", section) == list(FailureCategory)
    described = Failure.model_fields["category"].description
    assert re.findall(r"[A-Z]\w+", described) == list(FailureCategory)


def test_the_readmes_job_renders_with_no_warning(tmp_path, capsys):
    (tmp_path / "job.yaml").write_text(*blocks("README.md", "yaml"))

    assert main(["render", str(tmp_path / "job.yaml")]) == 0
    assert capsys.readouterr().err == ""
