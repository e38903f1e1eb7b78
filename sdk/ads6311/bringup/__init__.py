"""From a module on the bench to its first frame. docs/bring-up.md describes it."""

from ads6311.bringup.connection import connect, replay
from ads6311.bringup.discovery import Candidate, find_devices
from ads6311.bringup.doctor import diagnose
from ads6311.bringup.files import load_settings, save_script
from ads6311.bringup.findings import Check, Report, Verdict
from ads6311.bringup.registers import Reading, dump_registers, read_register, write_register
from ads6311.bringup.serving import Served, serve
from ads6311_drivers.transcripts.replay import ReplayError

__all__ = [
    "Candidate",
    "Check",
    "Reading",
    "ReplayError",
    "Report",
    "Served",
    "Verdict",
    "connect",
    "diagnose",
    "dump_registers",
    "find_devices",
    "load_settings",
    "read_register",
    "replay",
    "save_script",
    "serve",
    "write_register",
]
