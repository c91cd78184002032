"""The parts of the differential fuzzer, `fuzz.py`."""
