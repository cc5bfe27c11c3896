import pytest

from tools.generate import FILES, ROOT


@pytest.mark.parametrize("name", FILES)
def test_a_generated_file_is_up_to_date(name):
    up_to_date = (ROOT / name).read_text() == FILES[name]()
    assert up_to_date, f"{name} is stale: run make generate"


def test_the_crd_folder_holds_nothing_else():
    present = {str(path.relative_to(ROOT)) for path in (ROOT / "config/crd").rglob("*.*")}
    assert present <= FILES.keys()
