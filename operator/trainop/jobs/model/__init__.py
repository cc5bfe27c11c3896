"""The engine's data: a kind, a resolved job and a job's state. It does no I/O."""
