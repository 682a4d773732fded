subdir('ctf')
subdir('sidecar')
subdir('tracefs')
