"""Links through USB bridges."""
