"""Jobs on this machine: the same server and workers as on a cluster, for one job at a time."""
