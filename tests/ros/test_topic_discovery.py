import subprocess

import pytest

from eida.errors import EidaError
from eida.platforms.topics import Topics
from eida.ros.config import RosGraphConfig
from eida.ros.topic_discovery import TopicEndpoint, discover_topics

TWIST, STAMPED, ODOMETRY = "geometry_msgs/Twist", "geometry_msgs/TwistStamped", "nav_msgs/Odometry"


def build_robot_graph(namespace="", message_type=TWIST):
    return [
        TopicEndpoint(f"{namespace}/cmd_vel", message_type, f"{namespace}/base", False),
        TopicEndpoint(f"{namespace}/odom", ODOMETRY, f"{namespace}/base", True),
        TopicEndpoint(f"{namespace}/front/scan", "sensor_msgs/LaserScan", f"{namespace}/lidar", True),
        TopicEndpoint(f"{namespace}/tf", "tf2_msgs/TFMessage", f"{namespace}/base", True),
    ]


def run_discovery(graph, namespace=None, rules=(), **topics):
    return discover_topics(
        graph, RosGraphConfig(Topics(**topics)).apply_remap_rules(namespace, rules), needs_scan=True
    )


def test_command_type_follows_subscriber_and_ignores_recorders():
    recorder = [TopicEndpoint(topic, TWIST, "/rosbag2_recorder", False) for topic in ("/cmd_vel", "/other")]
    assert run_discovery(build_robot_graph(message_type=STAMPED) + recorder).command == ("/cmd_vel", STAMPED)


def test_multiplexer_is_bypassed_only_on_request():
    mux = [
        TopicEndpoint("/cmd_vel", TWIST, "/twist_mux", True),
        TopicEndpoint("/nav_vel", TWIST, "/twist_mux", False),
    ]
    topics = run_discovery(build_robot_graph() + mux)
    assert topics.command.topic == "/nav_vel" and topics.mux_outputs == (("/cmd_vel", TWIST),)
    with pytest.raises(EidaError, match=r"/joy_vel .*/nav_vel .*--command-topic"):
        run_discovery([*build_robot_graph(), *mux, TopicEndpoint("/joy_vel", TWIST, "/twist_mux", False)])
    assert run_discovery(build_robot_graph() + mux, command="cmd_vel").command.topic == "/cmd_vel"
    from_file = RosGraphConfig(Topics(command="/cmd_vel"), command_from_file=True)
    assert discover_topics(build_robot_graph() + mux, from_file, needs_scan=True).command.topic == "/nav_vel"


@pytest.mark.parametrize("names", [{"namespace": "b"}, {"rules": ["__ns:=/b", "__log:=/a b.log"]}])
def test_of_two_robots_the_namespace_picks_one_with_its_tf(names):
    with pytest.raises(EidaError, match="Several"):
        run_discovery(build_robot_graph("/a") + build_robot_graph("/b"))
    topics = run_discovery(build_robot_graph("/a") + build_robot_graph("/b"), **names)
    assert [topics.command.topic, topics.scan.topic, topics.tf[1].topic] == [
        "/b/cmd_vel",
        "/b/front/scan",
        "/b/tf_static",
    ]


def test_remap_or_reference_disambiguates_two_odometry_topics():
    graph = [*build_robot_graph(), TopicEndpoint("/slam/odom", ODOMETRY, "/slam", True)]
    with pytest.raises(EidaError, match="--odometry-topic"):
        run_discovery(graph)
    assert run_discovery(graph, rules=["odom:=slam/odom"]).odometry.topic == "/slam/odom"
    assert run_discovery(graph, reference="slam/odom").odometry.topic == "/odom"
    assert run_discovery(build_robot_graph(), reference="map").reference == "map"


def test_a_named_topic_that_is_missing_is_never_replaced_by_another():
    with pytest.raises(EidaError, match=r"LaserScan on /scan\. There is /front/scan"):
        run_discovery(build_robot_graph(), scan="scan")
    with pytest.raises(EidaError, match="Bool or Joy on /button"):
        run_discovery(build_robot_graph(), deadman="button")
    with pytest.raises(EidaError, match="--deadman-button"):
        run_discovery(
            [*build_robot_graph(), TopicEndpoint("/joy", "sensor_msgs/Joy", "/joy", True)], deadman="joy"
        )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("drive shipped", "no terminal to ask on"),
        ("drive shipped --yes --goal 1", "give X,Y"),
        ("drive shipped --yes --goal nan,0", "give X,Y"),
        ("drive shipped --yes --speed-cap nan", "--speed-cap"),
        ("drive shipped --yes scan", "not a remapping"),
        ("drive shipped --yes --namespace a-b", "not a ROS name"),
        ("drive shipped --yes", "Source ROS's setup.bash"),
        ("calibrate --platform jackal --robot ros", "no terminal to ask on"),
        ("calibrate --platform jackal --robot ros --yes", "Source ROS's setup.bash"),
        ("calibrate --platform jackal --robot model --deadman button", "need --robot ros"),
        ("calibrate --platform jackal", "--from-log"),
        ("calibrate --from-log a.bag --robot ros", "drives nothing"),
    ],
)
def test_invalid_arguments_give_one_line_error(command, cause, monkeypatch, tmp_path, capsys):
    from eida.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("sys.argv", ["eida", *command.split()])
    monkeypatch.setenv("EIDA_ROS_PYTHON", "false")
    with pytest.raises(SystemExit) as end:
        main()
    error = capsys.readouterr().err
    assert end.value.code and cause in error and error.count("\n") == 1


@pytest.mark.ros
def test_the_node_needs_only_ros_and_numpy(ros1):
    """All of it but the ROS 2 ends, in ROS 1's Python: that is 3.8 where the machine has one."""
    from eida.ros import node

    script = (
        "import runpy, sys; runpy.run_path(sys.argv[1] + '/worker.py'); "
        "from eida.ros.node import go2_node, bridge_node, ros1; "
        "[compile(open(f'{sys.argv[1]}/{name}.py').read(), name, 'exec') for name in ('ros2', 'action')]"
    )
    subprocess.run([ros1.python, "-I", "-c", script, node.__path__[0]], check=True)
