import runpy
import sys
from pathlib import Path

from ads6311.export.ros import RosMessages


def test_the_example_publishes_the_bags_messages(calibration, mocker):
    """ROS cannot be installed from PyPI, so a mock stands in for it."""
    ros = mocker.MagicMock()
    ros.ok.side_effect, ros.get_message.side_effect = [True, True, False], str
    mocker.patch.dict(sys.modules, dict.fromkeys(["rclpy", "rclpy.qos", "rosidl_runtime_py.utilities"], ros))
    mocker.patch.object(sys, "argv", ["ros2_publisher.py", "sim://child"])
    runpy.run_path(Path(__file__).parents[2] / "examples/ros2_publisher.py")
    create = ros.create_node.return_value.create_publisher
    assert [call.args[:2] for call in create.call_args_list][:2] == [
        ("tf2_msgs/msg/TFMessage", "/tf_static"),
        ("sensor_msgs/msg/PointCloud2", "/ads6311/points"),
    ]
    sent = [call.args[0] for call in create.return_value.publish.call_args_list]
    assert len(sent) >= 1 + 2 * 5
    assert RosMessages().typestore.deserialize_cdr(sent[1], "sensor_msgs/msg/PointCloud2").width > 40_000
