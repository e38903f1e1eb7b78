"""Our structures and numbers, and those of periphery that we rely on, against the kernel's own headers."""

import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

if sys.platform != "linux":
    pytest.skip("These are Linux's structures.", allow_module_level=True)

from periphery import i2c, spi

from ads6311_drivers.links.linux import kernel

STRUCTURES = {
    "v4l2_capability": kernel.Capability,
    "v4l2_format": kernel.Format,
    "v4l2_requestbuffers": kernel.RequestBuffers,
    "v4l2_plane": kernel.Plane,
    "v4l2_buffer": kernel.Buffer,
    "spi_ioc_transfer": spi._CSpiIocTransfer,
    "i2c_msg": i2c._CI2CMessage,
    "i2c_rdwr_ioctl_data": i2c._CI2CIocTransfer,
}
PADDING = {"alignment", "pad"}


def offsets(structure, path="", start=0):
    for name, kind in structure._fields_:
        if name not in PADDING:
            offset = start + getattr(structure, name).offset
            yield path + name, offset
            if issubclass(kind, ctypes.Array) and issubclass(kind._type_, ctypes.Structure):
                yield from offsets(kind._type_, f"{path}{name}[1].", offset + ctypes.sizeof(kind._type_))
            elif issubclass(kind, ctypes.Structure | ctypes.Union):
                yield from offsets(kind, f"{path}{name}.", offset)


def compile_claims(claims):
    headers = ("stddef.h", "sys/ioctl.h", "linux/videodev2.h", "linux/i2c.h", "linux/i2c-dev.h", "linux/spi/spidev.h")
    source = [f"#include <{header}>" for header in headers]
    source += [f'_Static_assert({name} == {value}u, "{name}");' for name, value in claims.items()]
    command = ["cc", "-fsyntax-only", "-x", "c", "-"]
    return subprocess.run(command, input="\n".join(source), capture_output=True, text=True, check=False, timeout=60)


@pytest.mark.skipif(
    not (shutil.which("cc") and Path("/usr/include/linux/videodev2.h").exists()),
    reason="This needs a C compiler and the kernel's headers (gcc and linux-libc-dev).",
)
def test_every_size_offset_and_number_is_the_kernels():
    claims = {name: value for name, value in vars(kernel).items() if name.startswith(("VIDIOC_", "V4L2_"))}
    claims |= {"SPI_IOC_MESSAGE(1)": spi.SPI._SPI_IOC_MESSAGE_1, "I2C_RDWR": i2c.I2C._I2C_IOC_RDWR}
    for name, structure in STRUCTURES.items():
        claims[f"sizeof(struct {name})"] = ctypes.sizeof(structure)
        claims |= {f"offsetof(struct {name}, {field})": offset for field, offset in offsets(structure)}
    assert "offsetof(struct v4l2_format, fmt.pix_mp.plane_fmt[1].bytesperline)" in claims
    assert compile_claims(claims).stderr == ""
    assert "VIDIOC_QBUF" in compile_claims({"VIDIOC_QBUF": kernel.VIDIOC_DQBUF}).stderr


@pytest.mark.skipif(ctypes.sizeof(ctypes.c_void_p) != 8, reason="The vendor's kits are 64-bit.")
def test_the_vendors_request_numbers():
    ours = kernel.SET_CHIP_REGISTER, kernel.GET_CHIP_REGISTER, kernel.SET_MCU_REGISTER, kernel.GET_MCU_REGISTER
    assert ours == (0x40085405, 0x80085406, 0x40085407, 0x80085408)
