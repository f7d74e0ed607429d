"""A scriptable ROS node. It runs in ROS's Python, and is independent of eida's node."""

import array
import importlib
import os
import time


def import_message_type(message_type):
    package, name = message_type.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), name)


class Ros2Peer:
    def __init__(self, name):
        import rclpy.executors

        rclpy.init()
        self.node = rclpy.create_node(name, start_parameter_services=False, enable_rosout=False)
        self.executor = rclpy.executors.SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.close = lambda: (self.node.destroy_node(), rclpy.shutdown())

    def create_publisher(self, topic, message_type, delivery):
        from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data

        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        qos = {"sensor": qos_profile_sensor_data, "reliable": 10, "latched": latched}[delivery]
        return self.node.create_publisher(import_message_type(message_type), topic, qos)

    def create_subscription(self, topic, message_type, callback):
        self.node.create_subscription(import_message_type(message_type), topic, callback, 100)

    def count_subscribers(self, publisher):
        return publisher.get_subscription_count()

    def spin_once(self, seconds):
        self.executor.spin_once(timeout_sec=seconds)

    def convert_to_stamp(self, seconds):
        sec, nanosec = divmod(round(1e9 * seconds), 10**9)
        return import_message_type("builtin_interfaces/Time")(sec=sec, nanosec=nanosec)

    def convert_to_seconds(self, stamp):
        return stamp.sec + 1e-9 * stamp.nanosec


class Ros1Peer:
    def __init__(self, name):
        import rospy

        rospy.init_node(name, disable_signals=True, disable_rostime=True, disable_rosout=True)
        self.rospy, self.convert_to_stamp = rospy, rospy.Time.from_sec
        self.close = lambda: rospy.signal_shutdown("done")

    def create_publisher(self, topic, message_type, delivery):
        return self.rospy.Publisher(
            topic,
            import_message_type(message_type),
            queue_size=10,
            latch=delivery == "latched",
            tcp_nodelay=True,
        )

    def create_subscription(self, topic, message_type, callback):
        self.rospy.Subscriber(topic, import_message_type(message_type), callback, tcp_nodelay=True)

    def count_subscribers(self, publisher):
        return publisher.get_num_connections()

    def spin_once(self, seconds):
        time.sleep(min(seconds, 0.003))

    def convert_to_seconds(self, stamp):
        return stamp.to_sec()


class Worker:
    def start_node(self, name, sim_time):
        self.ros = (Ros2Peer if os.environ["ROS_VERSION"] == "2" else Ros1Peer)(name)
        if sim_time is not None and isinstance(self.ros, Ros1Peer):
            self.ros.rospy.set_param("/use_sim_time", sim_time)
        self.publishers, self.received = {}, []

    def create_publisher(self, topic, message_type, delivery):
        self.publishers[topic] = (
            self.ros.create_publisher(topic, message_type, delivery),
            import_message_type(message_type),
        )

    def create_subscription(self, topic, message_type):
        self.ros.create_subscription(
            topic,
            message_type,
            lambda message: self.received.append([topic, time.time(), self.read_message(message)]),
        )

    def count_subscribers(self, topic):
        return {"count": self.ros.count_subscribers(self.publishers[topic][0])}

    def exchange_messages(self, messages, listen_s, extra_wait_s):
        """Publish, then listen for `listen_s`, and for up to `extra_wait_s` more until a message arrives."""
        deadline = time.monotonic() + listen_s
        for topic, fields in messages:
            publisher, message_type = self.publishers[topic]
            publisher.publish(self.fill_message(message_type(), fields))
        while (remaining_s := deadline + (0 if self.received else extra_wait_s) - time.monotonic()) > 0:
            self.ros.spin_once(remaining_s)
        for _ in range(3):
            self.ros.spin_once(0)
        return {"received": [self.received.pop(0) for _ in range(len(self.received))]}

    def send_goal(self, action, pose):
        """Send a NavigateToPose goal, and record its feedback, result and status under the action's name."""
        from nav2_msgs.action import NavigateToPose
        from rclpy.action import ActionClient

        def record_fields(fields):
            self.received.append([action, time.time(), fields])

        def on_accepted(future):
            self.handle = future.result()
            self.handle.get_result_async().add_done_callback(
                lambda result_future: record_fields(
                    {
                        "status": result_future.result().status,
                        **self.read_message(result_future.result().result),
                    }
                )
            )

        if not hasattr(self, "client"):
            self.client = ActionClient(self.ros.node, NavigateToPose, action)
        assert self.client.wait_for_server(30)
        goal = self.fill_message(NavigateToPose.Goal(), {"pose": pose})
        goal_future = self.client.send_goal_async(
            goal, lambda message: record_fields(self.read_message(message.feedback))
        )
        goal_future.add_done_callback(on_accepted)

    def cancel_goal(self):
        self.handle.cancel_goal_async()

    def close(self):
        self.ros.close()

    def fill_message(self, message, fields):
        """Paths such as `pose.position.x` give values. A list of messages is a type and a list of fields."""
        for path, value in fields.items():
            *parents, name = path.split(".")
            owner = message
            for parent in parents:
                owner = getattr(owner, parent)
            if name in ("stamp", "clock"):
                value = self.ros.convert_to_stamp(value)
            elif isinstance(value, dict):
                value = self.fill_message(getattr(owner, name), value)
            elif name == "ranges":
                value = array.array("f", value)
            elif isinstance(value, list) and value and isinstance(value[0], str):
                value = [self.fill_message(import_message_type(value[0])(), element) for element in value[1]]
            setattr(owner, name, value)
        return message

    def read_message(self, message):
        """Return a message's fields by path, the inverse of `fill_message`."""
        fields = {}
        for name in getattr(message, "_fields_and_field_types", None) or message.__slots__:
            value = getattr(message, name)
            if name == "stamp":
                fields[name] = self.ros.convert_to_seconds(value)
            elif hasattr(value, "__slots__"):
                fields.update(
                    {f"{name}.{path}": element for path, element in self.read_message(value).items()}
                )
            else:
                fields[name] = list(value) if isinstance(value, array.array) else value
        return fields
