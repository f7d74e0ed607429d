"""Bag files that differ only in how they are stored give the same messages."""

import sqlite3
from compression import zstd
from contextlib import closing

import numpy as np
import pytest
from mcap.writer import IndexType, Writer

from eida.errors import EidaError
from eida.recordings.diagnostics import LogDiagnostics
from eida.recordings.file_discovery import find_sources
from eida.recordings.read_options import LogReadOptions
from tests.recordings.synthetic import BagWriter, Run, draw_step_commands

RUN = Run.simulate(draw_step_commands(6))


def build_writer(kind="db3"):
    return BagWriter(kind).add_commands(RUN).add_odometry(RUN)


def assert_reads_run(path):
    (run,) = find_sources([path], LogReadOptions(), LogDiagnostics()).log_streams
    np.testing.assert_array_equal(run.commands.values["vx"], RUN.commands[::10, 0])
    np.testing.assert_array_equal(run.odometry.values["wz"], RUN.twists[::5, 2])
    np.testing.assert_allclose(run.odometry.time_s - run.odometry.time_s[0], RUN.time_s[::5], atol=1e-6)
    return run


def write_mcap(path, kind, **options):
    """Write with the reference library, beside a topic whose schema is no ROS message."""
    source = build_writer(kind)
    encoding, serialize = (
        ("ros1", source.store.serialize_ros1) if kind == "bag" else ("cdr", source.store.serialize_cdr)
    )
    with path.open("wb") as file:
        writer, channel_ids = Writer(file, **options), {}
        writer.start(profile="ros1" if kind == "bag" else "ros2")
        json_schema_id = writer.register_schema("geometry_msgs/msg/Twist", "jsonschema", b"{}")
        writer.add_message(writer.register_channel("/web/cmd_vel", "json", json_schema_id), 1, b"{}", 1)
        for time_ns, topic, message in sorted(source.rows, key=lambda row: row[0]):
            if topic not in channel_ids:
                name = message.__msgtype__.replace("/msg/", "/") if kind == "bag" else message.__msgtype__
                schema_id = writer.register_schema(name, "ros1msg" if kind == "bag" else "unknown", b"")
                channel_ids[topic] = writer.register_channel(topic, encoding, schema_id)
            writer.add_message(
                channel_ids[topic], time_ns, bytes(serialize(message, message.__msgtype__)), time_ns
            )
        writer.finish()
    return path


@pytest.mark.parametrize("kind", ["bag", "mcap"], ids=["ros1 profile", "ros2 profile"])
@pytest.mark.parametrize(
    "options",
    [{}, {"use_statistics": False}, {"use_chunking": False, "index_types": IndexType.NONE}],
    ids=["indexed", "no statistics", "no chunks"],
)
def test_mcap_is_read_in_either_profile(tmp_path, kind, options):
    run = assert_reads_run(write_mcap(tmp_path / "run.mcap", kind, **options))
    assert [topic.name for topic in run.topics if topic.has_twist] == ["/cmd_vel", "/odom"]


@pytest.mark.parametrize("kind", ["db3", "mcap"])
def test_compressed_file_is_read_by_name_and_by_directory(tmp_path, kind):
    bag = build_writer(kind).write(tmp_path / "run")
    plain = bag / f"run.{kind}"
    (compressed := bag / f"run.{kind}.zstd").write_bytes(zstd.compress(plain.read_bytes()))
    assert_reads_run(bag)  # Playing the bag leaves a decompressed copy, which must not count twice.
    plain.unlink()
    assert_reads_run(compressed)
    assert_reads_run(bag)
    (bag / "metadata.yaml").unlink()
    assert_reads_run(bag)
    compressed.write_bytes(compressed.read_bytes()[:500])
    with pytest.raises(EidaError, match="truncated"):
        assert_reads_run(compressed)


def test_compressed_messages_are_read_without_metadata(tmp_path):
    file = build_writer().write(tmp_path / "run") / "run.db3"
    with closing(sqlite3.connect(file)) as database, database:
        database.create_function("compress", 1, zstd.compress)
        database.execute("UPDATE messages SET data = compress(data)")
    assert_reads_run(file)


@pytest.mark.parametrize("encoding", ["", "unknown"])
def test_action_topic_without_definition_is_ignored(tmp_path, encoding):
    bag = build_writer().write(tmp_path / "run")
    message_type = "action_msgs/msg/GoalStatusArray"
    with closing(sqlite3.connect(bag / "run.db3")) as database, database:
        database.execute(
            "INSERT INTO topics VALUES (9, '/go/_action/status', ?, 'cdr', '', '')", [message_type]
        )
        database.execute("INSERT INTO message_definitions VALUES (9, ?, ?, '', '')", [message_type, encoding])
    assert_reads_run(bag)


@pytest.mark.parametrize("kind", ["bag", "db3", "mcap"])
def test_bag_path_may_contain_special_characters(tmp_path, kind):
    bag = build_writer(kind).write(tmp_path / "run")
    for name in ("run#2", "what?mode=rw", "100%25", "été [1] *:"):
        bag = bag.rename(tmp_path / f"{name}{bag.suffix}")
        assert_reads_run(bag)


def test_missing_part_of_split_bag_is_rejected(tmp_path):
    metadata = build_writer().write(tmp_path / "run") / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("  - run.db3\n", "  - run.db3\n  - run_1.db3\n"))
    with pytest.raises(EidaError, match="lists 2 files, but there are 1"):
        assert_reads_run(metadata.parent)
