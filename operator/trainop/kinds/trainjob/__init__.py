"""TrainJob: the API of Kubeflow Trainer v2, whose steps run as the roles of one job."""

from trainop.kinds.trainjob.kind import Train

__all__ = ["Train"]
