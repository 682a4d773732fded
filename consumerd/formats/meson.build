subdir('ctf')
subdir('sidecar')
