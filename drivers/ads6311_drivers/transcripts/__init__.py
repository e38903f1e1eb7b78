"""Logging what passes over a module's links, and playing it back."""
