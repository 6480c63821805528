"""Times the last of several calls of one of transferlab's functions, as in a notebook."""

import json
import sys
import time

import transferlab

name, calls = sys.argv[1], json.loads(sys.argv[2])
for arguments, options in calls:
    began = time.perf_counter()
    getattr(transferlab, name)(*arguments, **options)
print(json.dumps({"seconds": time.perf_counter() - began}))
