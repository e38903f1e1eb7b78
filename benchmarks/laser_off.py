"""How soon the laser is off after a fault, and how soon Ctrl-C returns. Exits 1 if a target is missed.

A simulated module runs in real time behind two USB-ISS bridges, with no UART. The consumer is stuck.
"""

import logging
import os
import random
import signal
import threading
import time
from unittest import mock

from harness import finish, heading, row

from ads6311_drivers.rig import Rig
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_sim import VirtualModule
from ads6311_sim.bridges.bench import Bench
from ads6311_sim.bridges.usb_iss import VirtualUsbIss
from ads6311_sim.clock import RealTimeClock

FAULT_TARGET_S, CTRL_C_TARGET_S, GIVE_UP_S = 0.25, 1.0, 10.0
REPEATS = 4
SETTINGS = Settings(roi=Roi(first_band=15, bands=2, first_segment=7, segments=1), frame_rate_hz=20)
FAULTS = {"laser-fault": {"duration_s": 0.3}, "overheat": {"duration_s": 0.3}, "mcu-reset": {}}


def after_fault_s(module, device, name):
    next(frames := device.frames(timeout_s=120))  # the simulator may have kernels to compile
    time.sleep(random.uniform(0, 0.1))
    start_s = time.monotonic()
    module.inject(name, **FAULTS[name])
    while module.laser_gate_open and time.monotonic() < start_s + GIVE_UP_S:
        time.sleep(0.001)
    taken_s = time.monotonic() - start_s
    frames.close()
    time.sleep(0.5)
    device.restart()
    return taken_s


def after_ctrl_c_s(rig, trouble):
    """From the signal until the `with` block has been left."""

    def press():
        pressed_s.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    pressed_s = []
    try:
        with rig.open_device() as device:
            for count, _ in enumerate(device.frames()):
                if not count:
                    trouble()
                    threading.Timer(0.3, press).start()
    except KeyboardInterrupt:
        return time.monotonic() - pressed_s[0]


def main():
    logging.getLogger("ads6311_drivers").setLevel(logging.CRITICAL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    module = VirtualModule(clock=RealTimeClock())
    heading("Laser off")
    with Bench(module) as bench:
        rig = Rig(serial=module.serial, control=bench.control, data=bench.data, limits=module.limits, settings=SETTINGS)
        with rig.open_device() as device:
            for name in FAULTS:
                worst_s = max(after_fault_s(module, device, name) for _ in range(REPEATS))
                row(f"after {name}, worst of {REPEATS}", 1e3 * worst_s, "ms", most=1e3 * FAULT_TARGET_S)
        for name, trouble in {
            "while streaming": lambda: None,
            "in a stall": lambda: module.inject("stall", duration_s=1),
            "with a bridge that has hung": mock.patch.object(VirtualUsbIss, "answer", return_value=b"").start,
        }.items():
            row(f"Ctrl-C {name}", 1e3 * after_ctrl_c_s(rig, trouble), "ms", most=1e3 * CTRL_C_TARGET_S)
    finish()


if __name__ == "__main__":
    main()
