import collections
import dataclasses
import struct

import numpy as np
import png
import pypcd4
import pytest
import trimesh
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from PIL import Image
from scipy.spatial.transform import Rotation

import ads6311
from ads6311 import Status
from ads6311.convert import Conversion
from ads6311.dsp import Returns
from ads6311.recording import record

LENS = ads6311.Lens(fx=100, fy=100, cx=128, cy=96)


@pytest.fixture
def depth():
    """Surfaces straight ahead, and up to the left; and one blinded pixel."""
    range_m, blinded_range_m = np.full((2, 192, 256), np.nan, np.float32)
    range_m[96, 128], range_m[46, 28], blinded_range_m[100, 128] = 4.2004, 3, 2
    seen = np.isfinite(range_m)
    return ads6311.DepthFrame(
        range_m=range_m,
        intensity=np.float32(700) * seen,
        confidence=np.float32(0.5) * seen,
        status=np.select([seen, blinded_range_m > 0], [Status.SURFACE, Status.BLINDED], Status.NOTHING).astype("u1"),
        blinded_range_m=blinded_range_m,
        clear_range_m=np.where(seen, range_m - 0.3, np.fmin(blinded_range_m, 6)),
        reflectivity=np.where(seen, np.float32(0.4), np.nan),
        returns=Returns(*np.zeros((4, 192, 256, 1), np.float32)),
        frame=ads6311.Frame(sampling=ads6311.Sampling(bin_width_s=1e-9), sequence=5),
        rays=LENS.rays(),
        lens=LENS,
    )


def read_ply(path):
    vertices = trimesh.load(path).metadata["_ply_raw"]["vertex"]["data"]
    return vertices[["x", "y", "z", "intensity", "confidence", "status"]].tolist()


def read_pcd(path):
    return pypcd4.PointCloud.from_path(path).numpy(("x", "y", "z", "intensity", "confidence", "status"))


def read_las(path):
    """By the LAS 1.4 specification: point format 6, then the extra bytes that its one record describes."""
    data = path.read_bytes()
    start, _, point_format, size = struct.unpack_from("<IIBH", data, 96)
    scales, (count,) = struct.unpack_from("<3d", data, 131), struct.unpack_from("<Q", data, 247)
    assert (data[:4], data[24:26], point_format, scales) == (b"LASF", b"\1\4", 6, (0.001,) * 3)
    described = [struct.unpack_from("<2xBx32s", data, at) for at in range(375 + 54, start, 192)]
    assert [(kind, name.rstrip(b"\0")) for kind, name in described] == [
        (9, b"flux"),
        (9, b"confidence"),
        (1, b"status"),
    ]
    points = np.array([struct.unpack_from("<3iH16xffB", data, start + size * i) for i in range(count)])
    np.testing.assert_allclose(2 ** (points[:, 3] / 2048 - 16), points[:, 4], rtol=1e-3, atol=1e-4)
    return np.c_[points[:, :3] * scales, points[:, 4:]]


def read_bag(path):
    topics = collections.defaultdict(list)
    with path.open("rb") as file:
        for _, channel, entry, message in make_reader(
            file, decoder_factories=[DecoderFactory()]
        ).iter_decoded_messages():
            topics[channel.topic].append(message)
            stamp = getattr(message, "transforms", [message])[0].header.stamp
            assert entry.log_time == stamp.sec * 10**9 + stamp.nanosec
            assert ("durability: 1" in channel.metadata["offered_qos_profiles"]) == (channel.topic == "/tf_static")
    return topics


def ros_points(message):
    kinds = {7: "<f4", 2: "u1"}
    names, formats, offsets = zip(*((it.name, kinds[it.datatype], it.offset) for it in message.fields), strict=True)
    layout = {"names": names, "formats": formats, "offsets": offsets, "itemsize": message.point_step}
    assert len(message.data) == message.row_step == message.width * message.point_step
    return np.frombuffer(bytes(message.data), layout).tolist()


READERS = {".ply": read_ply, ".pcd": read_pcd, ".las": read_las}
SURFACES = [(2, 2, 1, 700, 0.5, Status.SURFACE), (4.2004, 0, 0, 700, 0.5, Status.SURFACE)]
BLINDED = [(1.9984, 0, -0.0799, 0, 0, Status.BLINDED)]


@pytest.mark.parametrize("blinded", [False, True])
@pytest.mark.parametrize("suffix", READERS)
def test_a_cloud_holds_metres_with_x_forward_y_left_and_z_up(depth, tmp_path, suffix, blinded):
    [path] = ads6311.save_depth(depth, tmp_path / f"cloud{suffix}", blinded=blinded)
    np.testing.assert_allclose(
        READERS[suffix](path), SURFACES + BLINDED * blinded, atol=5e-4 if suffix == ".las" else 1e-4
    )


@pytest.mark.parametrize("suffix", [*READERS, ".mcap"])
def test_a_frame_with_no_points_can_be_written(depth, tmp_path, suffix):
    depth.range_m[:] = np.nan
    [path] = ads6311.save_depth(depth, tmp_path / f"cloud{suffix}")
    assert path.stat().st_size > 100


def test_a_bag_follows_the_conventions_of_ros(depth, tmp_path):
    depth.frame.band_time_ns[3:] = 2_000_000_123
    depth = dataclasses.replace(depth, frame=dataclasses.replace(depth.frame, utc_offset_ns=10**18))
    [path] = ads6311.save_depth([depth] * 2, tmp_path / "bag.mcap")
    bag = read_bag(path)
    assert {topic: len(messages) for topic, messages in bag.items() if len(messages) != 2} == {"/tf_static": 1}
    points, image, info = (bag[f"/ads6311/{it}"][0] for it in ("points", "depth/image_raw", "depth/camera_info"))
    assert (points.header.frame_id, points.header.stamp.sec, points.header.stamp.nanosec) == ("ads6311", 10**9 + 2, 123)
    np.testing.assert_allclose(ros_points(points), SURFACES, atol=1e-4)
    np.testing.assert_allclose(ros_points(bag["/ads6311/blinded_points"][0]), BLINDED, atol=1e-4)

    z_m = np.frombuffer(bytes(image.data), "<f4").reshape(image.height, image.width)
    assert (image.encoding, image.header.frame_id, info.header.frame_id) == ("32FC1", *["ads6311_optical"] * 2)
    np.testing.assert_allclose([z_m[46, 28], z_m[0, 0], z_m[100, 128]], [2, np.nan, np.nan], atol=1e-4)
    [link] = bag["/tf_static"][0].transforms
    turn = Rotation.from_quat([getattr(link.transform.rotation, axis) for axis in "xyzw"])
    seen = turn.apply(np.linalg.solve(np.reshape(info.k, (3, 3)), [28, 46, 1]) * z_m[46, 28])
    np.testing.assert_allclose(seen, SURFACES[0][:3], atol=1e-4)


def test_a_bag_shows_no_more_free_space_than_the_clear_range(depth, tmp_path):
    depth.clear_range_m[0] = 0
    bag = read_bag(*ads6311.save_depth(depth, tmp_path / "bag.mcap"))
    z_m, clear_m = (
        np.frombuffer(bytes(bag[f"/ads6311/depth/{topic}"][0].data), "<f4").reshape(192, 256)
        for topic in ("image_raw", "clear")
    )
    assert np.isnan(z_m[depth.status != Status.SURFACE]).all()
    np.testing.assert_allclose([clear_m[46, 28], clear_m[96, 228], clear_m[0, 0]], [1.8, 6 / 2**0.5, 0], atol=1e-4)


def test_a_recordings_imu_samples_reach_the_bag_in_the_units_of_ros(tmp_path, calibration):
    with ads6311.open("sim://child", settings=ads6311.Settings(roi=ads6311.Roi(bands=1), frame_rate_hz=25)) as sensor:
        record(sensor, tmp_path / "drive.mcap", frames=8)
    Conversion(method="none").run(tmp_path / "drive.mcap", tmp_path / "bag.mcap")
    with ads6311.open(tmp_path / "drive.mcap") as recording:
        samples, offset_ns = recording.imu(), recording.frame(0).utc_offset_ns
    assert len(samples) > 2
    for sample, imu in zip(samples, read_bag(tmp_path / "bag.mcap")["/ads6311/imu"], strict=True):
        assert imu.header.stamp.sec * 10**9 + imu.header.stamp.nanosec == sample.time_ns + offset_ns
        assert [getattr(imu.angular_velocity, axis) for axis in "xyz"] == list(np.radians(sample.rotation_deg_s))
        assert tuple(getattr(imu.linear_acceleration, axis) for axis in "xyz") == sample.acceleration_m_s2
        assert imu.orientation_covariance[0] == -1


def test_a_mounted_sensors_exports_are_in_the_products_axes(depth, tmp_path):
    pose = np.float32([[0, -1, 0, 0.5], [1, 0, 0, 0], [0, 0, 1, 2], [0, 0, 0, 1]])
    depth = dataclasses.replace(depth, pose=pose, rays=depth.rays @ pose[:3, :3].T)
    for suffix, read in READERS.items():
        [path] = ads6311.save_depth(depth, tmp_path / f"cloud{suffix}")
        np.testing.assert_allclose(read(path)[0][:3], [-1.5, 2, 3], atol=1e-3)
    bag = read_bag(*ads6311.save_depth(depth, tmp_path / "bag.mcap"))
    [points], [image], link = (
        bag["/ads6311/points"],
        bag["/ads6311/depth/image_raw"],
        bag["/tf_static"][0].transforms[1],
    )
    np.testing.assert_allclose(ros_points(points)[0][:3], [-1.5, 2, 3], atol=1e-3)
    assert (points.header.frame_id, link.header.frame_id, link.child_frame_id) == ("base_link", "base_link", "ads6311")
    assert (link.transform.translation.z, link.transform.rotation.z) == pytest.approx((2, 0.5**0.5))
    assert np.frombuffer(bytes(image.data), "<f4")[46 * 256 + 28] == pytest.approx(2, abs=1e-4)


def test_a_bag_replaces_a_bag_but_never_a_recording(depth, tmp_path, calibration):
    path = tmp_path / "drive.mcap"
    for _ in range(2):
        ads6311.save_depth(depth, path)
    assert list(tmp_path.iterdir()) == [path]
    with ads6311.open("sim://child", settings=ads6311.Settings(roi=ads6311.Roi(bands=1))) as sensor:
        record(sensor, path, frames=1, overwrite=True)
    with pytest.raises(ads6311.InputError, match="may be a recording"):
        ads6311.save_depth(depth, path)


@pytest.mark.parametrize("blinded", [False, True])
def test_png_holds_16_bit_millimetres(depth, tmp_path, blinded):
    ads6311.save_depth(depth, tmp_path / "depth.PNG", blinded=blinded)
    expected = np.zeros((192, 256), np.uint16)
    expected[96, 128], expected[46, 28], expected[100, 128] = 4200, 3000, 2000 * blinded
    np.testing.assert_array_equal(
        np.vstack(list(png.Reader(bytes=(tmp_path / "depth.PNG").read_bytes()).read()[2])), expected, strict=True
    )


def test_png_never_wraps_a_far_range_into_a_near_one(depth, tmp_path, caplog):
    depth.range_m[0, 0] = 70
    ads6311.save_depth(depth, tmp_path / "depth.png")
    assert Image.open(tmp_path / "depth.png").getpixel((0, 0)) == 65535
    assert "beyond" in caplog.text


def test_npz_stacks_every_frame(depth, tmp_path):
    depths = [dataclasses.replace(depth, range_m=depth.range_m + step) for step in range(3)]
    assert ads6311.save_depth(iter(depths), tmp_path / "depth.npz") == [tmp_path / "depth.npz"]
    with np.load(tmp_path / "depth.npz") as arrays:
        assert arrays["sequence"].tolist() == [5, 5, 5]
        for name in (
            "range_m",
            "status",
            "intensity",
            "confidence",
            "blinded_range_m",
            "clear_range_m",
            "reflectivity",
        ):
            np.testing.assert_array_equal(arrays[name], np.stack([getattr(it, name) for it in depths]), strict=True)
    assert len(list(tmp_path.iterdir())) == 1


def test_several_frames_go_to_numbered_files(depth, tmp_path):
    written = ads6311.save_depth([depth] * 3, tmp_path / "a.b.png")
    assert written == sorted(tmp_path.iterdir()) == [tmp_path / f"a.b-00000{index}.png" for index in range(3)]


@pytest.mark.parametrize("suffix", [".npz", ".ply"])
def test_a_failure_leaves_the_old_file_and_nothing_else(depth, tmp_path, suffix):
    def failing():
        yield from [depth] * 3
        raise ads6311.DeviceError("unplugged")

    path = tmp_path / f"depth{suffix}"
    path.write_text("old")
    with pytest.raises(ads6311.Error, match=r"unplugged|lens"):
        ads6311.save_depth(failing() if suffix == ".npz" else dataclasses.replace(depth, rays=None), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xyz", ".npz, .mcap, .ply, .pcd, .las, .png"), ("b/a.npz", "no folder"), ("a.npz", "no frame")],
)
def test_what_cannot_be_written_is_refused(tmp_path, name, message):
    with pytest.raises(ads6311.InputError, match=message):
        ads6311.save_depth([], tmp_path / name)
