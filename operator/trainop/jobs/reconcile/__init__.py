"""The engine's I/O: it observes a job, asks the planner, and carries out the plan."""
