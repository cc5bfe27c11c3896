# No framework: a server adds up what two clients send it, and the job ends with the server.
apiVersion: kubeflow.org/v1
kind: GenericJob
metadata:
  name: roles
spec:
  successPolicy:
    operator: All
    roles: [Server]
  replicaSpecs:
    Server:
      template:
        spec:
          containers:
            - name: server
              image: python:3.12-slim
              ports:
                - containerPort: 7000
              command:
                - python
                - -c
                - |
                  import socket
                  from os import environ

                  address = environ["TRAINOP_SERVER_HOST"], int(environ["TRAINOP_SERVER_PORT"])
                  server = socket.create_server(address)
                  clients = int(environ["TRAINOP_CLIENT_REPLICAS"])
                  total = sum(int(server.accept()[0].makefile().read()) for _ in range(clients))
                  print(f"{clients} clients sent {total} in all")
    Client:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: client
              image: python:3.12-slim
              command:
                - python
                - -c
                - |
                  import socket
                  import time
                  from os import environ

                  address = environ["TRAINOP_SERVER_HOST"], int(environ["TRAINOP_SERVER_PORT"])
                  while (connection := socket.socket()).connect_ex(address):
                      time.sleep(0.2)
                  connection.sendall(b"%d" % (10 + int(environ["TRAINOP_INDEX"])))
