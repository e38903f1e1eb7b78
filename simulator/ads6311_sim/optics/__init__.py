"""The mean light that a scene brings to the pixels of one unit."""
