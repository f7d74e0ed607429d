"""Parts of the ROS node that need no ROS."""

from types import SimpleNamespace

import pytest

from eida.ros.node import command_publisher
from eida.ros.node.clock import ManualClock
from eida.ros.node.error_codes import set_error_fields
from eida.transforms import IDENTITY_POSE, MAX_DYNAMIC_FRAMES, TransformEdge, TransformTree


@pytest.mark.parametrize(
    ("failure_kind", "jazzy_code", "kilted_code"),
    [
        ("no_progress", 105, 105),
        ("heading", 105, 105),
        ("invalid_command", 106, 106),
        ("sensor", 107, 107),
        ("tf", 102, 9002),
        ("unknown", 100, 9000),
        (None, 100, 9000),
    ],
)
def test_error_code_follows_the_installed_release(failure_kind, jazzy_code, kilted_code):
    humble, jazzy = SimpleNamespace(), SimpleNamespace(error_code=0, error_msg="")
    kilted = SimpleNamespace(error_code=0, error_msg="", UNKNOWN=9000, TF_ERROR=9002)
    for result in (humble, jazzy, kilted):
        set_error_fields(result, failure_kind, "the cause")
    assert vars(humble) == {}
    assert (jazzy.error_code, kilted.error_code) == (jazzy_code, kilted_code)
    assert jazzy.error_msg == kilted.error_msg == "the cause"


def test_transient_frames_are_evicted_and_static_and_updated_ones_are_kept():
    frames = TransformTree()
    frames.add_edge(TransformEdge("base_link", "laser", IDENTITY_POSE, None))
    for index in range(3 * MAX_DYNAMIC_FRAMES):
        frames.add_edge(TransformEdge("laser", f"person_{index}", IDENTITY_POSE, float(index)))
        if index % 100 == 0:
            frames.add_edge(TransformEdge("odom", "base_link", IDENTITY_POSE, float(index)))
    assert len(frames.frame_names) == MAX_DYNAMIC_FRAMES + 2
    assert len(frames.find_path("odom", "laser")) == 2 and frames.find_path("odom", "person_0") is None


def test_zeros_are_stamped_on_both_clocks_after_the_offset_jumps(monkeypatch):
    def build_twist_stamped():
        twist = SimpleNamespace(linear=SimpleNamespace(), angular=SimpleNamespace())
        return SimpleNamespace(header=SimpleNamespace(), twist=twist)

    stamps_s, offsets_s = [], [-5.0]
    node = SimpleNamespace(
        create_publisher=lambda *_: SimpleNamespace(publish=lambda _: None),
        set_stamp=lambda _, stamp_s: stamps_s.append(stamp_s),
    )
    monkeypatch.setattr(command_publisher, "import_message_type", lambda _: build_twist_stamped)
    publisher = command_publisher.CommandPublisher(
        node, ManualClock(100.0), "/cmd_vel", "", "base_link", lambda: offsets_s[-1]
    )
    publisher.publish_command((0.1, 0, 0))
    offsets_s.append(60.0)
    for command in [command_publisher.ZERO_TWIST] * 3 + [(0.1, 0, 0), command_publisher.ZERO_TWIST]:
        publisher.publish_command(command)
    assert stamps_s == [105, 105, 40, 105, 40, 40]
