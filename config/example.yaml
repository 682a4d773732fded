# numadrain's configuration. Every key is optional; the values that are not commented out are the
# defaults. Copy this file to /etc/numadrain/config.yaml for root, or to
# ~/.config/numadrain/config.yaml, then run `numadrain check` to see the plan it gives.

version: 1

# Existing folders for stream files. Each serves the NUMA node that its disk is attached to, and
# the trace's own folder links to the files. With none, the files stay in that folder.
disks:
#  - /mnt/nvme0/traces
#  - /mnt/nvme1/traces

# How packets are written: auto (io_uring where the system allows it), io_uring or sync.
io: auto

# The drain threads' scheduling: normal, or fifo:N with N from 1 to 99.
priority: normal

# Overrides, by node number. `cpus` is where the node's drain thread runs, and `disks` is where
# its streams go.
nodes:
#  1:
#    cpus: 30-31
#    disks: [/mnt/nvme1/traces]
