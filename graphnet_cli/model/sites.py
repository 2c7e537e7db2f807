"""A name for each matmul of a model that holds from one graph, size or process to the next.

A site is `module/function/occurrence`. In `blocks.3.attention/matmul/1`, it is the second `matmul` that one call of
that module makes itself. Rules match it as they match a node's name.
"""

from torch.fx import Node


def site_name(module: str, function: str, occurrence: int) -> str:
    return f"{module}/{function}/{occurrence}"


def module_of_site(site: str) -> str:
    return site.rsplit("/", 2)[0]


def name_node(node: Node, name: str) -> None:
    """A matmul is named by its site, and a weight by its path in the model."""
    node.meta["original_name"] = name


def name_of(node: Node) -> str:
    return str(node.meta.get("original_name", ""))
