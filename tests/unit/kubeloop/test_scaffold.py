import subprocess
import sys

import pytest
import yaml

from kubeloop._scaffold.command import main
from kubeloop._scaffold.names import Names


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "kind", "plural"),
    [
        ("guest-book", "GuestBook", "guestbooks"),
        ("proxy-operator", "Proxy", "proxies"),
        ("gateway-controller", "Gateway", "gateways"),
        ("redis", "Redis", "redises"),
    ],
)
def test_the_kind_follows_from_the_name(name, kind, plural):
    names = Names.of(name, None, "example.com")
    assert (names.kind, names.plural) == (kind, plural)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Guest_Book"], "cannot name a project"),
        (["../out"], "cannot name a project"),
        (["a\n"], "cannot name a project"),
        (["x" * 31], "at most 30"),
        (["queue"], "try queue-operator"),
        (["class"], "try class-operator"),
        (["model"], "pass another --kind"),
        (["none"], "pass another --kind"),
        (["book", "--kind", 'A"B'], "cannot name a kind"),
        (["book", "--group", "example"], "cannot name an API group"),
        (["book", "--group", "books.k8s.io"], "cannot name an API group"),
    ],
)
def test_a_bad_name_is_explained_and_nothing_is_written(arguments, message, tmp_path, capsys):
    assert main(["new", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_exists_is_left_alone(tmp_path, capsys):
    (tmp_path / "book").mkdir()
    assert main(["new", "book"]) == 1
    assert "book exists already" in capsys.readouterr().err
    assert list(tmp_path.rglob("*")) == [tmp_path / "book"]


@pytest.mark.parametrize(
    ("name", "kind", "group"),
    [("a", "Job", "a.b"), ("z" * 30, "Z" * 30, "z" * 59 + ".com"), ("yes", "On", "1.0")],
)
def test_odd_names_give_a_clean_project(name, kind, group, tmp_path):
    assert main(["new", name, "--kind", kind, "--group", group]) == 0
    for command in (["check"], ["format", "--check"]):
        subprocess.run([sys.executable, "-m", "ruff", *command], cwd=tmp_path / name, check=True)
    crd, *_, deployment = yaml.safe_load_all((tmp_path / name / "install.yaml").read_text())
    assert (crd["spec"]["names"]["kind"], crd["spec"]["group"]) == (kind, group)
    assert deployment["metadata"]["name"] == name
