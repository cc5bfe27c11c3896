"""What `run`, `describe` and `logs` show.

tracker (reads the cluster) -> report (pure) -> screen and changes (pure) -> console
"""
