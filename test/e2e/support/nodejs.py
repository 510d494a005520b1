"""The Nodes to profile: the one on the path, or the commands that QUARTET_TEST_NODES lists with colons."""

import os
import shutil

from support.paths import Unavailable

NODES = os.environ.get("QUARTET_TEST_NODES", "node").split(":")


def require_node(node: str) -> None:
    if not shutil.which(node):
        raise Unavailable(f"needs {node}")
