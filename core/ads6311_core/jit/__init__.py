"""How kernels are written, compiled and run."""
