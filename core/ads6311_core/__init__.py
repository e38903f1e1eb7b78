"""What every other package builds on: errors, geometry, files and the JIT helpers."""
