"""A script with a helper module, to submit to the local node and to a real cluster alike."""

import json

ARGUMENTS = ["--n", "1e-3", "", "a b", "$(RANK)", "$$", "${local_rank}", "; no", "--", "-f", "é"]
TRAIN = """
import json, pathlib, sys, torch, torch.distributed as dist
from lib import helper

dist.init_process_group("gloo")
total = torch.tensor(helper.WEIGHT)
dist.all_reduce(total)
here = pathlib.Path(__file__).parent
(here / "written").touch()
files = sorted(str(each.relative_to(here)) for each in here.rglob("*") if each.is_file())
sent = [each for each in files if "pycache" not in each]
print(json.dumps({"total": total.item(), "arguments": sys.argv[1:], "files": sent}))
dist.destroy_process_group()
"""


def write_project(folder):
    (folder / "lib").mkdir()
    files = {"train.py": TRAIN, "lib/helper.py": "WEIGHT = 21", ".gitignore": "*.pt", "old.pt": ""}
    for name, text in files.items():
        (folder / name).write_text(text)


def assert_trained_on_two_ranks(lines_by_rank):
    wanted = {
        "total": 42,
        "arguments": ARGUMENTS,
        "files": ["lib/helper.py", "train.py", "written"],
    }
    for rank in (0, 1):
        printed = [json.loads(line) for line in lines_by_rank[rank] if line.startswith("{")]
        assert printed == [wanted], lines_by_rank
