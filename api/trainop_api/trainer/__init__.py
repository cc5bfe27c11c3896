"""The API of Kubeflow Trainer v2: TrainJob, and the runtimes that it names."""
