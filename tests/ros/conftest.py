import pytest

from eida.policy.exported import ExportedPolicy
from tests.ros.installs import RosUnavailableError
from tests.ros.network import RosNetwork


def open_network(version):
    try:
        return RosNetwork(version)
    except RosUnavailableError as reason:
        pytest.skip(str(reason))


@pytest.fixture(params=[2, 1], ids=["ros2", "ros1"])
def network(request):
    with open_network(request.param) as ros_network:
        yield ros_network


@pytest.fixture
def ros2():
    with open_network(2) as ros_network:
        yield ros_network


@pytest.fixture
def ros1():
    with open_network(1) as ros_network:
        yield ros_network


@pytest.fixture(scope="session")
def shipped():
    return ExportedPolicy.load("shipped")
