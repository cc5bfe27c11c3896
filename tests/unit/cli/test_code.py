"""Which files travel with a script."""

import os
import subprocess
from pathlib import Path

import pytest

from trainop.errors import UserError
from trainop.files.code import MAX_BYTES, MAX_FILES, gather


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    write("train.py")


def write(*names, content=b"x"):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


def sent(script="train.py", folder="."):
    return sorted(gather(Path(script), folder and Path(folder)).files)


def test_without_a_folder_only_the_script_travels():
    write("helper.py")
    assert sent(folder=None) == ["train.py"]


@pytest.mark.parametrize("in_repository", [True, False])
def test_ignored_and_hidden_files_stay_behind_and_are_named(in_repository):
    if in_repository:
        git("init")
    write("lib/a.py", "lib/a.log", "lib/keep.log", "data/x", ".env", ".venv/y", "__pycache__/z")
    write(".gitignore", content=b"\xef\xbb\xbf*.log\r\ndata/\r\n")
    write("lib/.gitignore", content=b"!keep.log\n")

    assert gather(Path("train.py"), Path()).summary() == [
        "Code: 3 files, 3 B: train.py, lib/a.py, lib/keep.log",
        "Left behind, as hidden: .env, .gitignore, .venv/, lib/.gitignore",
        "Left behind, as git ignores them: data/, lib/a.log",
    ]


def test_gits_own_rules_hold_for_tracked_files_parent_folders_and_nested_repositories():
    git("init")
    write("src/run.py", "src/tracked.bin", "src/model.bin", "src/vendor/v.py", "src/vendor/v.o")
    write(".git/info/exclude", content=b"*.bin\n")
    write("src/vendor/.gitignore", content=b"*.o\n")
    git("add", "--force", "src/tracked.bin")
    git("init", "src/vendor")
    assert sent("src/run.py", "src") == ["src/run.py", "src/tracked.bin", "src/vendor/v.py"]


def test_a_script_or_folder_that_is_named_travels_although_it_is_ignored():
    git("init")
    write("scratch/try.py", "scratch/helper.py")
    write(".gitignore", content=b"scratch/\ntrain.py\n")
    assert sent() == ["train.py"]
    assert sent("scratch/try.py", "scratch") == ["scratch/helper.py", "scratch/try.py"]


def test_a_link_travels_only_if_its_target_does():
    write("../secret", ".env", "conf/a.yaml")
    links = {"out": "../secret", "env": ".env", "loop": ".", "gone": "no", "self": "self"}
    for name, target in (links | {"same.py": "train.py", "alias": "conf"}).items():
        Path(name).symlink_to(target)
    os.mkfifo("pipe")
    assert sent() == ["alias/a.yaml", "conf/a.yaml", "same.py", "train.py"]


def test_code_from_elsewhere_begins_at_its_own_folder():
    write("../other/pkg/run.py")
    assert sent("../other/pkg/run.py", "../other") == ["pkg/run.py"]
    assert sent("../other/pkg/run.py", None) == ["run.py"]


def test_too_much_names_the_largest_files_without_reading_them():
    write("notes.txt", content=b"x" * 2048)
    with Path("model.pt").open("wb") as file:
        file.truncate(50 << 30)
    with pytest.raises(UserError) as error:
        sent()
    _, largest, second, _, remedy = str(error.value).splitlines()
    assert (largest.split()[-1], second.split()) == ("model.pt", ["2.0", "KiB", "notes.txt"])
    assert ".gitignore" in remedy


def test_the_limits_are_exact():
    write("full", content=b"x" * (MAX_BYTES - 1))
    assert len(sent()) == 2
    write("full", *(f"many/{number}" for number in range(MAX_FILES - 1)))
    with pytest.raises(UserError, match=r"1,001 files.*\n +999  many/"):
        sent()


@pytest.mark.parametrize(
    ("script", "folder", "problem"),
    [
        ("absent.py", None, "absent.py: there is no such file"),
        ("train.py", "absent", "--code: absent is not a folder"),
        ("train.py", "lib", "train.py is not in the folder lib"),
        (".hidden.py", None, "hidden files and folders are not sent"),
        ("lib/a.py", "lib", r"lib/\\x1b\[2J: a name must be printable"),
    ],
)
def test_a_mistake_is_named(script, folder, problem):
    write("lib/a.py", "lib/\x1b[2J", ".hidden.py")
    with pytest.raises(UserError, match=problem):
        sent(script, folder)
