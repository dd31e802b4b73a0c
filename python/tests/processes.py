"""Runs a test's code in a process of its own, on PoCL, where it may change anything."""

import os
import textwrap

from support import python

_PRELUDE = """
import ctypes, os, resource, signal, threading, time, warnings
import numpy as np, kfuse

def refusal(function, *arguments):
    try:
        return f"answered {function(*arguments)}"
    except kfuse.Error as error:
        return f"{type(error).__name__} {error}"
"""


def in_process(code, **variables):
    """The lines that it prints."""
    variables = {"KFUSE_DEVICE": "pocl"} | {name: str(value) for name, value in variables.items()}
    return python("-c", _PRELUDE + textwrap.dedent(code), env=os.environ | variables).splitlines()
