"""What stands before the sensor, and what each ray meets."""
