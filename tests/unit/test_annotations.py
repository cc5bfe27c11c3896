"""Since Python 3.14, a method named `list` hides the built-in from its class's annotations."""

import inspect

import pytest

from kubeloop import Client
from trainop.client import AsyncJobClient, JobClient


@pytest.mark.parametrize("cls", [Client, AsyncJobClient, JobClient])
def test_help_can_show_the_signature_of_list(cls):
    assert inspect.signature(cls.list).return_annotation.__origin__ is list
