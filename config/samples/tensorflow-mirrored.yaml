# MultiWorkerMirroredStrategy fits a line. On a cluster, use an image that has tensorflow.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: mirrored
spec:
  successPolicy: AllWorkers
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: tensorflow
              image: example.com/tensorflow
              command:
                - python
                - -c
                - |
                  import tensorflow as tf

                  strategy = tf.distribute.MultiWorkerMirroredStrategy()  # reads TF_CONFIG
                  worker = strategy.cluster_resolver.task_id
                  with strategy.scope():
                      slope = tf.Variable(0.0, aggregation=tf.VariableAggregation.MEAN)

                  def step():
                      # Alone, one worker would find a slope of 1 and the other of 3.
                      x = tf.linspace(-1.0, 1.0, 32)
                      with tf.GradientTape() as tape:
                          loss = tf.reduce_mean((slope * x - (1 + 2 * worker) * x) ** 2)
                      slope.assign_sub(tape.gradient(loss, slope))

                  train = tf.function(lambda: strategy.run(step))
                  for _ in range(30):
                      train()
                  size = strategy.num_replicas_in_sync
                  print(f"worker {worker} of {size} has slope {slope.numpy():.2f}", flush=True)
