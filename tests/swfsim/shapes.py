"""Common graphs."""

from swfsim.pipeline import task


def fan_out(width, root=None, **each):
    """Return a root and its leaves. `root` holds the root's settings, and `each` the leaves'."""
    leaves = [task(f"leaf{number}", **each) for number in range(width)]
    return [task("root", *(leaf.id for leaf in leaves), **root or {}), *leaves]


def chain(length, **each):
    """Return `link0`, which needs `link1`, and so on."""
    ids = [f"link{number}" for number in range(length)]
    return [task(name, *ids[n + 1 : n + 2], **each) for n, name in enumerate(ids)]
