import pytest

from token_budget.runtime import disk_cache


@pytest.fixture
def start_process(tmp_path, monkeypatch):
    """Gives a cached function as a new process would have it, and the list of its real calls."""
    (tmp_path / "made_up").mkdir()
    (tmp_path / "made_up/__init__.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(disk_cache, "_may_write", True)
    monkeypatch.setattr(disk_cache.platformdirs, "user_cache_path", lambda *_: tmp_path / "cache")

    def start_process():
        disk_cache._stamps.cache_clear()
        calls = []
        return disk_cache.cached_on_disk("made_up")(lambda name: calls.append(name) or [name]), calls

    return start_process


def real_calls(start_process):
    cached, calls = start_process()
    assert [cached("a"), cached("b"), cached("a")] == [["a"], ["b"], ["a"]]
    return calls


def test_a_result_is_kept_until_the_package_changes(start_process, tmp_path):
    assert [real_calls(start_process), real_calls(start_process)] == [["a", "b"], []]
    (tmp_path / "made_up/__init__.py").write_text("# Upgraded.")
    assert real_calls(start_process) == ["a", "b"]


@pytest.mark.parametrize("damage", ["", "[]", "{}"])
def test_a_damaged_cache_is_worked_out_again(start_process, tmp_path, damage):
    real_calls(start_process)
    for path in (tmp_path / "cache").iterdir():
        path.write_text(damage)
    assert real_calls(start_process) == ["a", "b"]


def test_a_cache_that_cannot_be_written_only_costs_time(start_process, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert real_calls(start_process) == real_calls(start_process) == ["a", "b"]


def test_the_cache_does_not_grow_without_end(start_process, tmp_path):
    cached, _ = start_process()
    for number in range(110):
        cached(str(number))
    assert len(list((tmp_path / "cache").iterdir())) == 100
