"""`python -m kubeloop new`, which writes a new controller project."""
