"""Where a training runs: in this process, in a local process or in a Ray actor."""
