"""What `run`, `describe` and `logs` show.

tracker and last_lines (read the cluster) -> report (pure) -> screen and changes (pure) -> console
"""
