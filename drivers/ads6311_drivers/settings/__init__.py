"""How the chip is to measure, and the register writes that follow from it."""
