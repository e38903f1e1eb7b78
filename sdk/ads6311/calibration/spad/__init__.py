"""How a SPAD counts light: dead time, and the pile-up that it causes."""
