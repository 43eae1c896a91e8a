"""Jobs for `test_worker_reuse`. Each new interpreter imports this module, so it is kept light."""

import os

from tools import ToolError

REUSABLE = True


def process_id(fails=False) -> int:
    if fails:
        raise ToolError("No.")
    return os.getpid()


def effect(point_of_no_return) -> int:
    point_of_no_return()
    return os.getpid()
