"""The chip and the MCU as data: registers, wire formats and timing."""
