import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from eida.calibration.offline.identification import identify_parameters
from eida.calibration.response_map import ResponseMap
from eida.dynamics.fitted import as_dynamics
from eida.dynamics.prediction import horizon_errors
from eida.dynamics.training.mlp_fitting import fit_model
from eida.dynamics.windows import split_samples
from eida.errors import EidaError
from eida.recordings.coverage import describe_coverage_gaps
from eida.recordings.logs import read_logs
from eida.robots.interface import Interface
from eida.storage.files import read_toml
from tests.recordings.assertions import assert_identifies, calibrate_logs
from tests.recordings.synthetic import (
    TRUTH,
    BagWriter,
    Run,
    draw_step_commands,
    integrate_poses,
    simulate_twists,
)

SAMPLES = Path(__file__).with_name("samples")


def test_inspect_output_directory_can_be_calibrated(eida, tmp_path):
    run = Run.simulate()
    run.twists[1000, 2] = 126
    BagWriter("mcap").add_commands(run).add_odometry(run).write(tmp_path / "bag")
    inspected = eida("inspect", "bag", "--out", "inspection")
    assert "1 spike(s)" in inspected.stdout and "Axes excited: vx, wz" in inspected.stdout
    assert json.loads((tmp_path / "inspection/summary.json").read_text())["faults"] == {"twist_spikes": 1}
    assert eida("calibrate", "--from-log", "inspection", "--out", "calibration").returncode == 0
    parameters = json.loads((tmp_path / "calibration/summary.json").read_text())["parameters"]
    assert list(parameters) == list(Interface.model_fields)
    assert parameters["gain_y"] is parameters["speed_limit"] is None
    assert parameters["gain_yaw"]["low"] < TRUTH.gain_yaw < parameters["gain_yaw"]["high"]
    assert read_toml(tmp_path / "calibration/interface.toml", Interface).gain_x == pytest.approx(
        0.8, abs=0.01
    )
    assert ResponseMap.load(tmp_path / "calibration").predict([0.5, 0, -1]) == pytest.approx(
        [0.4, 0, -0.6], abs=0.01
    )
    assert all(
        "data:image/png" in (tmp_path / name / "report.html").read_text()
        for name in ("inspection", "calibration")
    )


def test_log_without_gain_fails_with_one_line_and_no_output(eida, tmp_path):
    Run(draw_step_commands(), draw_step_commands(), integrate_poses(draw_step_commands())).write_csv(
        tmp_path / "echo.csv"
    )
    result = eida("calibrate", "--from-log", "echo.csv", "--out", "calibration")
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "echoes the command" in result.stderr
    assert not (tmp_path / "calibration").exists()


def test_reading_and_calibrating_load_neither_torch_nor_numba():
    modules = "eida.recordings.logs, eida.recordings.reference_poses, eida.reports.log_calibration"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert not {{'torch', 'numba'}} & set(sys.modules)"],
        check=True,
    )


@pytest.mark.parametrize("name", ["recording.csv", "own_names.csv", "plotjuggler.csv"])
def test_sample_tables_give_true_gains(name):
    assert_identifies(calibrate_logs(SAMPLES / name)[1], names=["gain_x", "gain_yaw"])


def test_invalid_file_in_directory_is_skipped_with_note(tmp_path):
    Run.simulate().write_csv(tmp_path / "good.csv")
    (tmp_path / "aborted.csv").write_text("t,cmd_vx,cmd_wz,x,y,yaw\n")
    assert "aborted.csv: has no rows" in read_logs([tmp_path]).notes[0]
    with pytest.raises(EidaError, match="has no rows"):
        read_logs([tmp_path / "good.csv", tmp_path / "aborted.csv"])


def test_low_rate_bag_without_twists_fits_better_than_nominal(tmp_path, jackal):
    run = Run.simulate(draw_step_commands(120))
    run.twists[:] = 0
    recording = read_logs([BagWriter().add_commands(run).add_odometry(run, every=23).write(tmp_path / "bag")])
    training, validation = split_samples(recording, jackal, 0)
    errors = horizon_errors(
        as_dynamics(fit_model(training, validation, jackal, update_count=200)[0]), validation, jackal
    )[-1]
    assert errors["position_rmse"] < 0.2 * errors["nominal_position_rmse"]
    assert errors["yaw_rmse"] < 0.2 * errors["nominal_yaw_rmse"]
    assert ["vx from" in note for note in describe_coverage_gaps(recording, jackal)] == [True]


def test_response_map_fits_asymmetry_and_coupling(tmp_path):
    def compute_steady_state(commands):
        vx, _, wz = commands.T
        return np.column_stack([np.where(vx > 0, 0.9, 0.7) * vx, 0 * vx, 0.6 * wz + 0.15 * vx])

    commands, test_commands = draw_step_commands(150), np.array([[0.6, 0, 0], [-0.6, 0, 0.5], [0, 0, 0]])
    motion = simulate_twists(compute_steady_state(commands), Interface(delay_s=0.1, lag_s=0.2))
    response = ResponseMap.from_fits(
        identify_parameters(
            read_logs([Run.simulate(commands, motion=motion).write_csv(tmp_path / "a.csv")])
        ).fits
    )
    np.testing.assert_allclose(
        response.predict(test_commands), compute_steady_state(test_commands), atol=0.015
    )
    with pytest.raises(EidaError, match=r"vy command 0\.2 is outside the logged range"):
        response.predict([0, 0.2, 0])


def test_informative_commands_are_large_and_diverse():
    candidates = np.array([[0.1, 0, 0], [1, 0, 0], [0.98, 0, 0], [0, 0, 0.1], [0, 0, 1]])
    response_map = ResponseMap(gains=np.array([1.0, 0, 1]), max_commands=np.array([1.0, 0, 1]))
    selected = candidates[response_map.select_informative_commands(candidates, 2)]
    assert (selected.sum(axis=0)[[0, 2]] > 0.9).all()
