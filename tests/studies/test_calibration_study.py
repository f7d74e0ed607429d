import numpy as np
import pandas as pd
import pytest

from eida.calibration.probes.probe_set import build_probe_set
from eida.jobs.executors import ThreadExecutor
from eida.platforms import load_platform
from eida.robots.model import IdealRobot
from eida.studies.bootstrap import compute_mean_interval, compute_ratio_interval
from eida.studies.calibration import tables
from eida.studies.calibration.config import StudyConfig
from eida.studies.calibration.jobs import CalibrationStudy
from eida.studies.calibration.steady_state_map import SteadyStateMap, measure_steady_state_map

B2 = load_platform("b2")


class AsymmetricRobot(IdealRobot):
    """Reverses at 70%, and drifts sideways as it turns."""

    @staticmethod
    def apply_gait(commands):
        vx, vy, wz = np.moveaxis(commands, -1, 0)
        return np.stack([np.where(vx < 0, 0.7 * vx, vx), vy + 0.1 * wz, wz], axis=-1)

    def step(self, commands, duration_s):
        return super().step(self.apply_gait(commands), duration_s)


def test_steady_state_map_matches_known_gait():
    probes = build_probe_set(B2)
    gait_map = SteadyStateMap(
        measure_steady_state_map(AsymmetricRobot(100), B2, 3, 0, lambda fraction: None), probes
    )
    commands = 0.7 * probes.peaks
    assert gait_map(commands) == pytest.approx(AsymmetricRobot.apply_gait(commands), abs=0.002)


def test_full_study_config_matches_documented_protocol():
    rows = [
        (batch.method, batch.terrain, batch.duration_s)
        for batch in StudyConfig.from_options(True, 200).build_batches()
        for _ in batch.session_indices
    ]
    counts = pd.Series(rows).value_counts()
    assert len(counts) == 2 * 10
    for (method, _, seconds), count in counts.items():
        assert (count, seconds) == ((100, 240) if method in ("default", "published") else (25, 80))


def test_interrupted_study_resumes_to_identical_curves(tmp_path):
    config = StudyConfig.from_options(True, 2, seconds=5, methods=("default", "uniform"), terrains=("floor",))
    uninterrupted, resumed = (CalibrationStudy(B2, config, None, 0, tmp_path / name) for name in "ab")
    uninterrupted.run(ThreadExecutor(1), lambda *_: None)

    def raise_interrupt(done_s, status):
        if "uniform" in status:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        resumed.run(ThreadExecutor(1), raise_interrupt)
    assert set(resumed.load_curves()["method"]) == {"default"}
    statuses = set()
    resumed.run(ThreadExecutor(1), lambda done_s, status: statuses.add(status))
    assert statuses == {"uniform, floor"}
    pd.testing.assert_frame_equal(
        *(study.load_curves().drop(columns="compute_s") for study in (uninterrupted, resumed))
    )


def build_curve(method, errors, seconds):
    times_s = 10.0 * np.arange(len(errors))
    constants = dict.fromkeys(
        ["floor_error", "coverage", "coverage_at_stop", "flagged_probes", "compute_s"], 0
    )
    return pd.DataFrame({"time_s": times_s, "motion_m": times_s / 2, "mean_error": errors}).assign(
        worst_error=2 * np.array(errors), median_error=errors, method=method, terrain="floor", session=0,
        seconds=seconds, extended=False, would_stop=False, upright=True, least_clearance_m=1.0, fault="", **constants,
    )  # fmt: skip


def test_outcomes_use_last_threshold_crossing_and_ratios_use_shorter_horizon():
    curves = pd.concat(
        [
            build_curve("default", [0.2, 0.03, 0.03, 0.05, 0.02], 40),
            build_curve("uniform", [0.2, 0.1, 0.06], 20),
        ],
        ignore_index=True,
    )
    outcomes = tables.compute_session_outcomes(curves)[["reached", "time_s", "motion_m", "worst_error"]]
    assert outcomes.to_numpy().tolist() == [[True, 40, 20, 0.04], [False, 20, 10, 0.12]]
    assert tables.compare_methods(curves).set_index("measure")["ratio"]["motion_m"] == 10 / 5


def test_bootstrap_interval_matches_normal_interval_and_uses_pairing():
    values = np.random.default_rng(0).normal(5, 1, 400)
    interval = compute_mean_interval(values)
    assert interval["high"] - interval["low"] == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.08)
    assert compute_ratio_interval(2 * values, values) == pytest.approx({"ratio": 2, "low": 2, "high": 2})
