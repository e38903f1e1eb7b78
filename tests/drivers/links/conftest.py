"""A virtual module behind each kind of link. Only the far end of the wire, or the system call, is faked."""

import ctypes
import errno
import fcntl
import mmap
import os
import struct
import sys
import time
from collections import deque
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from ads6311_drivers.links import NoAnswerError, UnpluggedError
from ads6311_drivers.links import config as configs
from ads6311_drivers.settings.program import compile_program
from ads6311_drivers.spec.mcu_registers import Register
from ads6311_drivers.spec.registers import START
from ads6311_sim import Material, Part, Scene, Unit, VirtualModule
from ads6311_sim.bridges.bench import Bench
from ads6311_sim.bridges.csi import Receiver
from ads6311_sim.bridges.uvc import VirtualUvc, plugged_in
from ads6311_sim.scene.shapes import Plane

WALL = Scene((Part("wall", Plane((3, 0, 0), (1, 0, 0)), Material(0.5)),))


def fail(number):
    raise OSError(number, os.strerror(number))


def memory_at(address, size):
    return memoryview((ctypes.c_uint8 * size).from_address(address)).cast("B")


class FakeNode:
    """A driver behind a plain file. Numbers and offsets are written out, as 64-bit Linux has them."""

    link = "control"

    def __init__(self, module):
        self.module = module

    def ioctl(self, request, data):
        if self.module.faults.lasting(self.link):
            fail(errno.ENODEV)
        try:
            self.answer(request, data)
        except NoAnswerError:
            fail(errno.ENXIO)
        except UnpluggedError:
            fail(errno.ENODEV)


class FakeSpidev(FakeNode):
    def answer(self, request, data):
        if request == 0x40206B00:
            tx, rx, size = struct.unpack_from("QQI", data)
            memory_at(rx, size)[:] = self.module.spi.transfer(bytes(memory_at(tx, size)))
        elif request == 0x40016B01:
            assert bytes(data) == b"\0"  # mode 0, most significant bit first
        elif request not in (0x40046B04, 0x40016B03):
            fail(errno.ENOTTY)


class FakeI2cDev(FakeNode):
    def answer(self, request, data):
        if request == 0x0705:
            data[0] = 1
            return
        if request != 0x0707:
            fail(errno.ENOTTY)
        messages, count = struct.unpack_from("QI", data)
        for device, flags, size, address in struct.iter_unpack("HHHQ", memory_at(messages, 16 * count)):
            if flags & 1:
                memory_at(address, size)[:] = self.module.i2c.read(device, size)
            else:
                self.module.i2c.write(device, bytes(memory_at(address, size)))


class FakeVendorDriver(FakeNode):
    def answer(self, request, data):
        control, (address, value) = self.module.control, struct.unpack_from("HH", data)
        match request:
            case 0x40085405:
                control.write_chip(address, data[3])
            case 0x80085406:
                data[3] = control.read_chip(address)
            case 0x40085407:
                control.write_mcu(address, value)
            case 0x80085408:
                struct.pack_into("H", data, 2, control.read_mcu(address))
            case _:
                fail(errno.ENOTTY)


class FakeVideo(FakeNode):
    """One stream of a receiver that pads its lines, as Rockchip's does. Stream None is the whole wire."""

    link = "data"
    OFFSET = 64

    def __init__(self, receiver, path, stream):
        super().__init__(receiver.module)
        self.receiver, self.path, self.stream = receiver, path, stream
        self.type = 9 if receiver.planar else 1
        self.queued, self.done, self.on, self.count = deque(), deque(), False, 0

    def answer(self, request, data):
        planar = self.receiver.planar
        if request == 0x80685600:  # it has just been opened, and the last close ended any stream
            self.on, self.queued, self.done = False, deque(), deque()
            struct.pack_into("II", data, 84, 0x84001001, 0x04000000 | (0x1000 if planar else 1))
        elif request in (0xC0D05604, 0xC0D05605):
            self.set_format(request, data)
        elif request == 0xC0145608:
            count, kind, memory = struct.unpack_from("III", data)
            assert (kind, memory) == (self.type, 1) and not self.on
            self.count = min(count, 8)
            struct.pack_into("I", data, 0, self.count)
            os.truncate(self.path, self.count * self.room if count else 0)
        elif request in (0x40045612, 0x40045613):
            assert struct.unpack("i", data) == (self.type,)
            self.on = request == 0x40045612
            self.receiver.switch(self)
        elif request in (0xC0585609, 0xC058560F, 0xC0585611):
            self.exchange_buffer(request, data)
        else:
            fail(errno.ENOTTY)

    def set_format(self, request, data):
        assert struct.unpack_from("I", data) == (self.type,)
        width, height, fourcc = struct.unpack_from("II4s", data, 8) if request == 0xC0D05605 else (4096, 64, b"GREY")
        fourcc = fourcc if fourcc in (b"pBCC", b"GREY", b"BG12") else b"GREY"
        self.stride = -(-int(width * {b"pBCC": 1.5, b"GREY": 1, b"BG12": 2}[fourcc]) // 256) * 256
        size = self.stride * height
        self.room = -(-(size + self.OFFSET) // mmap.PAGESIZE) * mmap.PAGESIZE
        struct.pack_into("II4s", data, 8, width, height, fourcc)
        struct.pack_into("I", data, 28, size)
        struct.pack_into("I", data, 32 if self.receiver.planar else 24, self.stride)

    def exchange_buffer(self, request, data):
        index, kind = struct.unpack_from("II", data)
        assert kind == self.type and struct.unpack_from("I", data, 60) == (1,)
        used = 0
        if request == 0xC058560F:
            assert index not in self.queued
            self.queued.append(index)
        elif request == 0xC0585611:
            if not any(node.done for node in self.receiver.nodes):
                self.receiver.capture()
            index, used, flags, sequence, time_ns = self.done.popleft() if self.done else fail(errno.EAGAIN)
            struct.pack_into("I", data, 0, index)
            struct.pack_into("I", data, 12, flags)
            struct.pack_into("qq", data, 24, *divmod(time_ns // 1000, 10**6))
            struct.pack_into("I", data, 56, sequence)
        if self.receiver.planar:
            plane = memory_at(struct.unpack_from("Q", data, 64)[0], 64)
            struct.pack_into("IIQI", plane, 0, used, self.room, index * self.room, self.OFFSET)
        else:
            struct.pack_into("I", data, 8, used)
            struct.pack_into("QI", data, 64, index * self.room, self.room)

    def fill(self, lines, sequence, flags):
        if self.on and self.queued:
            index, start = self.queued.popleft(), self.OFFSET * self.receiver.planar
            padding = 0 if self.stream is None else self.stride - lines.shape[1]
            data = np.pad(lines, ((0, 0), (0, padding)), constant_values=0xEE).tobytes()
            with self.path.open("r+b") as file:
                file.seek(index * self.room + start)
                file.write(data)
            self.done.append((index, start + len(data), 0x2000 | flags, sequence, time.monotonic_ns()))


class FakeCsiReceiver:
    def __init__(self, module, paths, planar, repack):
        self.module, self.planar, self.repack = module, planar, repack
        self.nodes = [FakeVideo(self, path, index if paths[1:] else None) for index, path in enumerate(paths)]
        self.frames, self.sequence, self.switched = Receiver(module), 0, []

    def switch(self, node):
        self.switched.append((node.stream, node.on))
        node.done.clear()
        if not node.on:
            node.queued.clear()

    def capture(self):
        if (frame := self.frames.take()) is None:
            time.sleep(0.001)
            return
        wire, self.sequence = self.module.wire, self.sequence + 1
        flags = 0x40 * bool(len(frame) % wire.roll_bytes)
        if self.nodes[0].stream is None:
            self.nodes[0].fill(frame[None], self.sequence, 0)
            return
        rolls = np.resize(frame, (-(-len(frame) // wire.roll_bytes), wire.roll_bytes))
        end = wire.roll_bytes if wire.info_is_line else wire.payload_bytes
        images, infos = rolls[:, :end].reshape(-1, 2, wire.packet_bytes), rolls[:, end:].reshape(len(rolls), 2, -1)
        streams = self.repack(images[:, 1]), self.repack(images[:, 0]), infos[:, 1], infos[:, 0]
        for node, lines in zip(self.nodes, streams, strict=False):
            node.fill(lines, self.sequence, flags)


def _repack(lines, packing):
    if packing == "raw12":
        return lines
    b0, b1, b2 = (lines[:, index::3].astype("<u4") for index in range(3))
    first, second = b0 * 16 + b2 % 16, b1 * 16 + b2 // 16
    words = np.ascontiguousarray(first + second * (4096 if packing == "pairs" else 65536), "<u4")
    return (
        words.view(np.uint8).reshape(len(lines), -1, 4)[..., : 3 if packing == "pairs" else 4].reshape(len(lines), -1)
    )


@pytest.fixture(scope="session")
def repack():
    """RAW12 lines as a receiver with another packing gives them."""
    return _repack


@pytest.fixture(scope="session")
def new_module():
    unit = Unit.draw(0)

    def new_module(board="Demo4v3", **options):
        module = VirtualModule(WALL, unit, board=board, threads=1, **options)
        module.control.write_mcu(Register.HEARTBEAT, 0)
        module.control.write_mcu(Register.SUPPLIES, 1)
        module.clock.sleep(0.1)
        return module

    return new_module


@pytest.fixture(scope="session")
def run_chip():
    def run_chip(module, settings):
        module.control.write_chip(START.address, 0)
        compile_program(settings).write_to(module.control)
        module.control.write_chip(START.address, 1)

    return run_chip


@pytest.fixture
def connect(new_module, tmp_path, monkeypatch):
    """`connect(kind)` gives a new `module`, the `config` of such a link to it, and whatever is at its `far_end`."""
    drivers, real_ioctl = {}, fcntl.ioctl

    def ioctl(fd, request, argument=0, mutate=True):
        driver = drivers.get(os.fstat(fd).st_ino)
        if driver is None:
            return real_ioctl(fd, request, argument, mutate)
        driver.ioctl(request, memoryview(argument).cast("B"))
        return 0

    def node(name, driver=None):
        if sys.platform != "linux" or struct.calcsize("P") != 8:
            pytest.skip("The fake kernel is that of 64-bit Linux.")
        path = tmp_path / name
        path.touch()
        drivers[path.stat().st_ino] = driver
        return path

    def connect(kind, nodes=4, planar=True, **options):
        module = new_module("Mova" if kind in ("usb-iss-i2c", "i2c-dev") else "Demo4v3")
        far_end = None
        match kind:
            case "usb-iss-spi" | "usb-iss-i2c" | "uart" | "serial" | "byte-stream":
                far_end = stack.enter_context(Bench(module))
                others = {"serial": far_end.uart, "byte-stream": far_end.data}
                config = {**others, "uart": configs.ShellConfig(port=far_end.uart.port)}.get(kind, far_end.control)
            case "spidev":
                spi, i2c = node("spidev0.0", FakeSpidev(module)), node("i2c-1", FakeI2cDev(module))
                config = configs.SpidevConfig(device=str(spi), chip_device=str(i2c))
            case "i2c-dev":
                config = configs.I2cDevConfig(device=str(node("i2c-1", FakeI2cDev(module))))
            case "vendor-ioctl":
                config = configs.VendorIoctlConfig(device=str(node("v4l-subdev2", FakeVendorDriver(module))))
            case "uvc":
                far_end = VirtualUvc(module, payload_bytes=4096)
                stack.enter_context(plugged_in(far_end))
                config = far_end.config
            case "v4l2":
                paths, packing = [node(f"video{index}") for index in range(nodes)], options.get("packing", "raw12")
                far_end = FakeCsiReceiver(module, paths, planar, lambda lines: _repack(lines, packing))
                drivers.update({each.path.stat().st_ino: each for each in far_end.nodes})
                config = configs.V4l2Config(devices=tuple(map(str, paths)))
        return SimpleNamespace(module=module, config=config.replace(**options), far_end=far_end)

    monkeypatch.setattr(fcntl, "ioctl", ioctl)
    with ExitStack() as stack:
        yield connect
