"""The module's MCU, its flash and its faults."""
