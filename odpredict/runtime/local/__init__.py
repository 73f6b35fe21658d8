"""The processes that `up` starts on one machine, and `down` stops."""
