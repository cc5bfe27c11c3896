# The MPI_IMAGE of `make test-cluster`: Open MPI, MPICH, mpi4py, sshd and kubectl from Debian.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        kubernetes-client mpich openmpi-bin openssh-client openssh-server python3-mpi4py \
    && rm -rf /var/lib/apt/lists/*
# As any image for MPIJob must: a Secret's folder is writable by all, and no host key is known.
RUN mkdir -p /run/sshd \
    && echo 'StrictModes no' > /etc/ssh/sshd_config.d/mpi.conf \
    && printf '%s\n' 'StrictHostKeyChecking no' 'UserKnownHostsFile /dev/null' 'LogLevel ERROR' \
        > /etc/ssh/ssh_config.d/mpi.conf
# With no command, it serves as the --mpi-kubectl-delivery-image.
CMD ["sh", "-c", "cp /usr/bin/kubectl \"$TARGET_DIR\""]
