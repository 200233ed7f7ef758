"""Runs a command while holding a record lock on the current folder."""

import fcntl
import os
import subprocess
import sys

fcntl.lockf(os.open(".", os.O_RDONLY), fcntl.LOCK_SH)
sys.exit(subprocess.call(sys.argv[1:]))
