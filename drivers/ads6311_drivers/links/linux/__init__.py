"""Links through the drivers of a Linux host."""
