"""Every public call, timed beside its rival: ``python -m benchmarks.speed [TEXT]``."""
