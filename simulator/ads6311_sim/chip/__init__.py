"""From light to photon counts, echoes and packets."""
