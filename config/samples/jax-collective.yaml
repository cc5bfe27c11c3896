# Two JAX processes sum their numbers. On a cluster, use an image that has jax.
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata:
  name: collective
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: jax
              image: example.com/jax
              command:
                - python
                - -c
                - |
                  from os import environ

                  import jax
                  import jax.numpy as jnp

                  jax.distributed.initialize(
                      coordinator_address="{COORDINATOR_ADDRESS}:{COORDINATOR_PORT}".format(**environ),
                      num_processes=int(environ["NUM_PROCESSES"]),
                      process_id=int(environ["PROCESS_ID"]),
                  )
                  mine = jnp.full(jax.local_device_count(), jax.process_index() + 1)
                  total = jax.pmap(lambda x: jax.lax.psum(x, "all"), axis_name="all")(mine)
                  print(f"process {jax.process_index()} of {jax.process_count()} has sum {total[0]}")
