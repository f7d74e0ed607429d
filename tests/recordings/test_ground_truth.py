"""Results state when they rely on odometry alone, and then give no wheel multipliers."""

import json
from dataclasses import replace

import pytest

from eida import calibrate_from_logs, export_controller_parameters, inspect_logs
from eida.errors import EidaError
from tests.recordings.assertions import calibrate_logs
from tests.recordings.synthetic import BagWriter, Run, draw_step_commands

RUN = Run.simulate(draw_step_commands(30))


@pytest.mark.parametrize(
    ("topic", "reference", "expected"),
    [
        ("/slam/pose", None, False),
        ("/slam/pose", "/slam/pose", True),
        ("/mocap/pose", None, True),
        ("/slam/pose", "/odom", False),
        ("/wheel_pose", "/wheel_pose", False),
    ],
)
def test_only_an_independent_pose_is_ground_truth(tmp_path, topic, reference, expected):
    bag = BagWriter().add_commands(RUN).add_odometry(RUN).add_poses(RUN, topic).write(tmp_path / "bag")
    loaded, _ = calibrate_logs(bag, reference=reference)
    assert loaded.has_ground_truth == expected
    loaded.recording.save(tmp_path / "saved.parquet")
    assert calibrate_logs(tmp_path / "saved.parquet")[0].has_ground_truth == expected


def test_table_has_ground_truth_only_if_its_pose_is_named_for_it(tmp_path):
    RUN.to_table().rename(columns=lambda name: f"mocap_{name}" if name in ("x", "y", "yaw") else name).to_csv(
        tmp_path / "mocap.csv", index=False
    )
    plain = RUN.write_csv(tmp_path / "plain.csv")
    assert calibrate_logs(tmp_path / "mocap.csv")[0].has_ground_truth
    assert not calibrate_logs(tmp_path / "mocap.csv", plain)[0].has_ground_truth
    # A recording that an older `eida inspect` saved has no note either way.
    replace(calibrate_logs(plain)[0].recording, notes=()).save(tmp_path / "older.parquet")
    assert not calibrate_logs(tmp_path / "older.parquet")[0].has_ground_truth


def test_missing_ground_truth_is_reported_and_multipliers_are_rejected(tmp_path, caplog):
    log = RUN.write_csv(tmp_path / "log.csv")
    caplog.set_level("INFO", "eida")
    for name, run_workflow in (("inspected", inspect_logs), ("run", calibrate_from_logs)):
        caplog.clear()
        run_workflow([log], output_directory=tmp_path / name)
        summary = json.loads((tmp_path / name / "summary.json").read_text())
        assert summary["ground_truth"] is False and summary["notes"][0].startswith("No ground truth")
        assert "no ground truth" in caplog.text
        assert "no ground truth" in (tmp_path / name / "report.html").read_text().partition("<h2>")[0]
    for ros1 in (False, True):
        with pytest.raises(EidaError, match="no ground truth"):
            export_controller_parameters(
                str(tmp_path / "run"), tmp_path / "out.yaml", multipliers=(1, 1, 1), ros1=ros1
            )
    assert not (tmp_path / "out.yaml").exists()
    export_controller_parameters(str(tmp_path / "run"), tmp_path / "out.yaml")
    assert "multiply" not in (tmp_path / "out.yaml").read_text()


@pytest.mark.parametrize(
    ("older_keys", "is_rejected"),
    [
        ({"used": {"odometry": ["/odom"], "reference": []}}, True),
        ({"used": {"odometry": ["/odom"], "reference": ["base_link in the tf frame odom"]}}, True),
        ({"used": {"odometry": ["/odom"], "reference": ["scans matched on /scan"]}}, False),
        ({"settings": {"robot": "ros", "topics": {"reference": None}}}, True),
        ({"settings": {"robot": "ros", "topics": {}}, "command": "adapt"}, True),
        ({"settings": {"robot": "ros", "topics": {"odometry": "/state", "reference": "/state"}}}, True),
        ({"settings": {"robot": "ros", "topics": {"reference": "scans"}}, "command": "adapt"}, False),
        ({"settings": {"robot": "model"}}, False),
    ],
)
def test_older_summary_gives_multipliers_only_with_ground_truth(tmp_path, older_keys, is_rejected):
    parameters = {
        "gain_x": {"mean": 0.9, "low": 0.89, "high": 0.91},
        "gain_yaw": {"mean": 0.5, "low": 0.49, "high": 0.51},
    }
    summary = {"command": "calibrate", "settings": {}, "parameters": parameters} | older_keys
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    if is_rejected:
        with pytest.raises(EidaError, match="no ground truth"):
            export_controller_parameters(str(tmp_path), tmp_path / "out.yaml", multipliers=(1, 1, 1))
    else:
        export_controller_parameters(str(tmp_path), tmp_path / "out.yaml", multipliers=(1, 1, 1))
        assert "wheel_separation_multiplier: 1.8" in (tmp_path / "out.yaml").read_text()
