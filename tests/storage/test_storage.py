import numpy as np
import pytest

from eida.errors import EidaError
from eida.storage.files import Settings, write_atomically
from eida.storage.runs import open_run
from eida.storage.weights import load_weights, save_weights


class Header(Settings):
    name: str


def finish_run(directory, **settings):
    with open_run(directory, "train", settings, ["weights"]) as run:
        (directory / "weights").write_text("original")
        run.finalize_outputs({"score": 1})


def test_failed_write_keeps_the_old_file_and_removes_the_temporary_one(tmp_path):
    (file := tmp_path / "result").write_text("old")
    with pytest.raises(OSError, match="full"), write_atomically(file) as temporary_path:
        temporary_path.write_text("half of the n")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_finished_run_is_reopened_and_rejects_other_settings(tmp_path):
    finish_run(tmp_path, seed=1)
    with open_run(tmp_path, "train", {"seed": 1}, ["weights"]) as run:
        assert run.read_summary()["score"] == 1
    with pytest.raises(EidaError, match=r"other settings \(seed\)\. seed: stored 1, requested 2\."):
        finish_run(tmp_path, seed=2)
    assert (tmp_path / "weights").read_text() == "original"


def test_changed_nested_settings_are_reported_by_path_with_both_values(tmp_path):
    finish_run(tmp_path, platform={"name": "a", "commands": {"max_vx": 2.0}}, interface=None)
    expected = (
        'platform.commands.max_vx: stored 2.0, requested 0.5; interface: stored null, requested {"gain_x": 2}'
    )
    with pytest.raises(EidaError) as raised:
        finish_run(tmp_path, platform={"name": "a", "commands": {"max_vx": 0.5}}, interface={"gain_x": 2})
    assert expected in str(raised.value)


def test_overwriting_deletes_the_runs_own_files_only(tmp_path):
    finish_run(tmp_path, seed=1)
    (tmp_path / "notes.txt").write_text("mine")
    with open_run(tmp_path, "train", {"seed": 2}, ["weights"], overwrite=True) as run:
        assert not run.finished
        run.finalize_outputs({})
    assert not (tmp_path / "weights").exists()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_foreign_file_is_not_replaced(tmp_path):
    (tmp_path / "weights").write_text("mine")
    with pytest.raises(EidaError, match="exists already"):
        finish_run(tmp_path)


def test_output_directory_is_locked_during_a_run(tmp_path):
    with open_run(tmp_path, "train", {}, []), pytest.raises(EidaError, match="another eida"):
        finish_run(tmp_path)


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-3], lambda b: b[:20], lambda b: b"", lambda b: b[:-1] + bytes([b[-1] ^ 1])]
)
def test_damaged_weights_are_rejected(tmp_path, damage):
    file = tmp_path / "weights"
    save_weights(file, Header(name="a"), {"values": np.arange(9.0)})
    assert load_weights(file, Header)[1]["values"].tolist() == list(range(9))
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(EidaError, match="damaged"):
        load_weights(file, Header)
