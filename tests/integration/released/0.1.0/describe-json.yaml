# Recorded from release 0.1.0 by record.py. Never edit it.
[.advice, .attempt, .completionTime, .failure, .failure.container, .failure.exitCode, .failure.message,
  .failure.node, .failure.pod, .failure.rank, .failure.reason, .failure.time, .kind, .message, .name,
  .namespace, .ranks, '.ranks[].exitCode', '.ranks[].node', '.ranks[].pod', '.ranks[].rank', '.ranks[].restarts',
  '.ranks[].state', .readyReplicas, .restarts, .startTime, .state, .timeline, '.timeline[].count', '.timeline[].message',
  '.timeline[].reason', '.timeline[].time', '.timeline[].warning', .wantedReplicas]
