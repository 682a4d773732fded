# numadrain's configuration. Every key is optional; as it stands, this file gives the
# defaults. Copy it to /etc/numadrain/config.yaml for root, or to ~/.config/numadrain/config.yaml,
# then run `numadrain check` to see the plan it gives.
#
# SIGHUP reloads disks, nodes.N.disks, log_level and shutdown_timeout. The rest need a restart.

version: 1

# Existing folders for stream files. Each serves the NUMA node that its disk is attached to, and
# the trace's own folder links to the files. With none, the files stay in that folder.
disks:
#  - /mnt/nvme0/traces
#  - /mnt/nvme1/traces

# Network interfaces for sending to a collector or lttng-relayd. Each serves the node that it is
# attached to. With none, the routing table decides.
interfaces:
#  - eth0
#  - eth1

# Memory on each node for packets whose disk has fallen behind: a node's rate times the longest
# stall to ride out. A size is claimed and locked at start, and 0 is off. Without one, up to 1GiB is
# taken when needed, or 256MiB with `relay` or `collect`.
#reserve: 2GiB

# One size for each future LTTng-UST channel: its sub-buffer size times their count. That much,
# plus a quarter, is claimed at start for each possible CPU, so that the channel can be made after
# applications have taken the rest of the memory.
#rings: [64MiB]

# How packets are written: auto (io_uring where the system allows it), io_uring or sync.
io: auto

# The drain threads' scheduling: auto (the lowest real-time priority where the system allows it, for
# at most half of a CPU), normal, or fifo:N with N from 1 to 99.
priority: auto

# The socket through which drop-ins attach and `numadrain status` asks. This is root's default;
# other users have $XDG_RUNTIME_DIR/numadrain/control.
#control: /run/numadrain/control

# Where to serve Prometheus metrics, to anyone who can connect. Off unless set.
#metrics: 127.0.0.1:9477

# What to do with a ring that a program has died in: repair, or only report. See killed-writers.md.
killed_writers: repair

# error, warning, info or debug.
#log_level: info

# How long SIGTERM may take to finish the files. Keep systemd's TimeoutStopSec= above it.
#shutdown_timeout: 30s

# Has `numadrain run` record the kernel's events. See ftrace.md.
ftrace:
#  events: ["sched:*", "irq:*"]
#  buffer: 4MiB
#  output: /var/lib/numadrain/kernel
#  quota: 100GiB

# Keeps the history of ftrace and of snapshot sessions in the reserve, and writes it when something
# fires. See flight-recorder.md.
flight_recorder:
#  output: /var/lib/numadrain/snapshots
#  sessions: [jitter]
#  before: 10s
#  after: 1s
#  triggers:
#    - {from: "sched:sched_waking.pid", to: "sched:sched_switch.next_pid", over: 5ms, filter: prio < 100}

# Has `numadrain collect` store what would have been written here. See collector.md.
relay:
#  to: traces.example.org:5350
#  compression: zstd
#  spool: {path: /var/spool/numadrain, limit: 20GiB}
#  tls: {ca: ca.pem, cert: host.pem, key: host.key}

# For `numadrain collect`.
collect:
#  listen: 0.0.0.0:5350
#  output: /srv/traces
#  quota: 10TiB
#  host_quota: 500GiB
#  retention: 30d
#  tls: {ca: ca.pem, cert: collector.pem, key: collector.key, crl: crl.pem}

# Uploads finished chunks to an rclone remote. With `keep_local: false`, verified ones are deleted.
#archive: {to: "store:traces", keep_local: true}

# Overrides, by node number. `cpus` is where the node's drain thread runs, and `disks` is where
# its streams go.
nodes:
#  1:
#    cpus: 30-31
#    disks: [/mnt/nvme1/traces]
#    interfaces: [eth1]
#    reserve: 1GiB
