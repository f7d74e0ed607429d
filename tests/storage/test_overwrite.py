"""What `--overwrite` replaces, when it does, and what it never touches."""

import json
import shutil
from pathlib import Path

import pytest

from eida.errors import EidaError
from eida.storage.files import hash_files, write_text
from eida.storage.runs import open_run

RECORDING = "recording.parquet"
# The outputs of each command, and the settings that tell where its recording comes from.
COMMANDS = {
    "train": (["policy.safetensors", "tensorboard/events.1"], {}),
    "fit": (["dynamics.safetensors", "tensorboard/events.1"], {"logs": "0"}),
    "adapt": ([RECORDING, "dynamics/dynamics.safetensors", "policy"], {"robot": "ros"}),
    "collect": ([RECORDING], {"robot": "ros"}),
    "calibrate": ([RECORDING, "calibration.safetensors"], {"robot": "ros"}),
    "calibrate --from-log": ([RECORDING, "interface.toml", "response.safetensors"], {"logs": "0"}),
    "inspect": ([RECORDING], {"logs": "0"}),
}


def open_command(directory, command, overwrite=False, inputs=(), **settings):
    files, own_settings = COMMANDS[command]
    outputs = [Path(name).parts[0] for name in files]
    return open_run(directory, command.split()[0], own_settings | settings, outputs, overwrite, inputs)


def run_command(directory, command, overwrite=False, inputs=(), **settings):
    """Each output file holds the command and the settings that made it, and its name."""
    with open_command(directory, command, overwrite, inputs, **settings) as run:
        if not run.finished:
            for name in ["report.html", *COMMANDS[command][0]]:
                if name == "policy":
                    run_command(run.directory / name, "train", **settings)
                else:
                    write_text(run.directory / name, f"{command} {settings} {name}")
            run.finalize_outputs({})
        assert run.directory == directory


def read_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path.relative_to(directory)): path.read_text() for path in files}


def convert_to_legacy_manifests(directory):
    for path in directory.rglob("run.json"):
        content = json.loads(path.read_text())
        del content["_contents"]
        path.write_text(json.dumps(content))


def interrupt_recording(directory, overwrite=True, **settings):
    with pytest.raises(KeyboardInterrupt), open_command(directory, "collect", overwrite, **settings) as run:
        write_text(run.temporary_directory / "run-00000.parquet", "first minute")
        raise KeyboardInterrupt
    return run.temporary_directory / "run-00000.parquet"


def test_run_that_fails_to_start_changes_nothing(tmp_path):
    run_command(tmp_path, "adapt", seed=1)
    before = read_files(tmp_path)
    with pytest.raises(EidaError), open_command(tmp_path, "adapt", True, seed=2):
        assert before.items() <= read_files(tmp_path).items()
        raise EidaError("Not confirmed.")
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("overwrite", [True, False])
def test_interrupted_replacement_keeps_both_runs_and_resumes(tmp_path, overwrite):
    run_command(tmp_path, "collect", seed=1)
    before = read_files(tmp_path)
    interrupt_recording(tmp_path, seed=2)
    with pytest.raises(EidaError), open_command(tmp_path, "collect", True, seed=3):
        raise EidaError("No robot.")
    assert before.items() < read_files(tmp_path).items()
    with open_command(tmp_path, "collect", seed=1) as run:
        assert run.read_summary()["seed"] == 1
    with open_command(tmp_path, "collect", overwrite, seed=2) as run:
        write_text(run.directory / RECORDING, (run.temporary_directory / "run-00000.parquet").read_text())
        run.finalize_outputs({})
    assert set(read_files(tmp_path)) == {RECORDING, "run.json", "summary.json"}
    assert (tmp_path / RECORDING).read_text() == "first minute"


@pytest.mark.parametrize("started_with_overwrite", [True, False])
def test_overwrite_restarts_unfinished_run_unless_it_repeats_the_command(tmp_path, started_with_overwrite):
    interrupt_recording(tmp_path, started_with_overwrite)
    with open_command(tmp_path, "collect", True) as run:
        assert (run.temporary_directory / "run-00000.parquet").exists() == started_with_overwrite


def test_kill_at_any_step_of_the_swap_is_completed_by_the_next_command(tmp_path, monkeypatch):
    run_command(tmp_path / "expected", "adapt", True, seed=2)
    run_command(tmp_path / "previous", "train", seed=1)
    remaining_steps = 0

    def count_steps(operation):
        def run_step(*arguments, **keywords):
            nonlocal remaining_steps
            if (remaining_steps := remaining_steps - 1) == 0:
                raise KeyboardInterrupt
            return operation(*arguments, **keywords)

        return run_step

    for name in ("replace", "unlink", "rmdir"):
        monkeypatch.setattr(Path, name, count_steps(getattr(Path, name)))
    kill_count = 0
    while remaining_steps <= 0:
        kill_count += 1
        directory = shutil.copytree(tmp_path / "previous", tmp_path / str(kill_count))
        remaining_steps = kill_count
        try:
            run_command(directory, "adapt", True, seed=2)
        except KeyboardInterrupt:
            if (directory / "summary.json").exists():  # It never marks as finished a mix of the two runs.
                assert (directory / "policy.safetensors").exists() != (directory / RECORDING).exists()
            run_command(directory, "adapt", True, seed=2)
        assert read_files(directory) == read_files(tmp_path / "expected")
    assert kill_count > 20


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize(
    ("previous", "new"),
    [("train", "adapt"), ("fit", "adapt"), ("calibrate --from-log", "calibrate"), ("inspect", "train")],
)
def test_replaced_run_leaves_only_the_users_files(tmp_path, previous, new, legacy):
    run_command(tmp_path / "expected", new, True)
    run_command(directory := tmp_path / "out", previous, seed=1)
    user_files = {"notes.txt": "mine", "tensorboard/plot.png": "mine", "policy/rover.onnx": "mine"}
    for name, text in user_files.items():
        write_text(directory / name, text)
    if legacy:
        convert_to_legacy_manifests(directory)
    run_command(directory, new, True)
    files = read_files(directory)
    assert set(files) == {*read_files(tmp_path / "expected"), *user_files}
    assert not any("'seed': 1" in text for text in files.values())


@pytest.mark.parametrize("legacy", [False, True])
def test_train_replaces_adapt_but_keeps_its_recording(tmp_path, legacy):
    run_command(tmp_path, "adapt")
    if legacy:
        convert_to_legacy_manifests(tmp_path)
    run_command(tmp_path, "train", True)
    assert not (tmp_path / "policy").exists() and not (tmp_path / "dynamics").exists()
    assert (tmp_path / RECORDING).read_text().startswith("adapt")
    with pytest.raises(EidaError, match="cannot make again"):
        run_command(tmp_path, "inspect", True)
    run_command(tmp_path, "adapt", True, seed=2)
    assert not (tmp_path / "policy.safetensors").exists()


def test_fit_nested_in_train_directory_survives_retraining(tmp_path):
    run_command(tmp_path / "dynamics", "fit")
    fit_files = read_files(tmp_path / "dynamics")
    run_command(tmp_path, "train", seed=1)
    run_command(tmp_path, "train", True, seed=2)
    assert read_files(tmp_path / "dynamics") == fit_files
    run_command(tmp_path, "adapt", True)
    assert read_files(tmp_path / "dynamics") == {
        "dynamics.safetensors": "adapt {} dynamics/dynamics.safetensors"
    }


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize(
    ("previous", "new"),
    [("collect", "inspect"), ("collect", "adapt"), ("calibrate", "calibrate --from-log")],
)
def test_another_commands_robot_recording_is_not_replaced(tmp_path, previous, new, legacy):
    run_command(tmp_path, previous)
    if legacy:
        convert_to_legacy_manifests(tmp_path)
    before = read_files(tmp_path)
    with pytest.raises(EidaError, match=r"recording\.parquet holds a recording"):
        run_command(tmp_path, new, True)
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("name", [RECORDING, "policy"])
def test_recording_that_no_manifest_lists_is_not_replaced(tmp_path, name):
    if name == RECORDING:
        write_text(tmp_path / RECORDING, "copied from the robot")
    else:
        run_command(tmp_path / name, "collect")
    with pytest.raises(EidaError, match="cannot make again"):
        run_command(tmp_path, "adapt", True)


def test_unfinished_recording_survives_another_command(tmp_path):
    interrupt_recording(tmp_path / "first", overwrite=False)
    with pytest.raises(EidaError, match="unfinished holds a recording"):
        run_command(tmp_path / "first", "train", True)

    run_command(directory := tmp_path / "second", "fit")
    staged_recording = interrupt_recording(directory)
    run_command(directory, "train", True)
    assert staged_recording.exists()
    with pytest.raises(EidaError, match="holds a run of `eida train`"):
        run_command(directory, "collect")


def test_input_is_kept_until_a_run_that_does_not_read_it(tmp_path):
    run_command(tmp_path, "fit")
    dynamics = tmp_path / "dynamics.safetensors"
    for seed in (1, 2):
        run_command(tmp_path, "train", True, dynamics=hash_files(dynamics), seed=seed)
        assert dynamics.read_text().startswith("fit")
    run_command(tmp_path, "adapt", True)
    assert not dynamics.exists()


def test_input_is_not_written_over(tmp_path):
    run_command(tmp_path, "inspect")
    for naming in ({"logs": hash_files(tmp_path / RECORDING)}, {"inputs": [tmp_path]}):
        with pytest.raises(EidaError, match="is an input of this run"):
            run_command(tmp_path, "inspect", True, **naming)


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("train", "policy.safetensors"),
        ("collect", "report.html"),
        ("adapt", "policy/policy.safetensors"),
        ("adapt", "dynamics/dynamics.safetensors"),
    ],
)
def test_finished_run_with_missing_output_is_refused(tmp_path, command, name, legacy):
    run_command(tmp_path, command)
    if legacy:
        convert_to_legacy_manifests(tmp_path)
    run_command(tmp_path, command)
    (tmp_path / name).unlink()
    with pytest.raises(EidaError, match=f"{name.split('/')[0]}.* is missing"):
        run_command(tmp_path, command)
    run_command(tmp_path, command, True)
    assert (tmp_path / name).exists()


def test_unfinished_run_with_legacy_manifest_resumes(tmp_path):
    first_minute = interrupt_recording(tmp_path, overwrite=False)
    convert_to_legacy_manifests(tmp_path)
    with open_command(tmp_path, "collect") as run:
        assert list(run.temporary_directory.iterdir()) == [first_minute]


def test_manifest_cannot_name_a_file_outside_its_directory(tmp_path):
    write_text(tmp_path / "notes.txt", "mine")
    run_command(tmp_path / "out", "train")
    manifest = tmp_path / "out/run.json"
    manifest.write_text(manifest.read_text().replace('"tensorboard"', '"../notes.txt"'))
    run_command(tmp_path / "out", "train", True)
    assert (tmp_path / "notes.txt").exists()
