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


def quick_family(rng, mishaps):
    """Tasks that suit groups, though a few are slow or go wrong. They may form chains."""
    has_marker, bad_luck = rng.random() < 0.4, rng.choice([0, 0.05, 0.15])
    count, is_chained = rng.randint(40, 90), rng.random() < 0.3
    own_share = rng.choice([0, 0.7, 1, 1])
    return [
        task(
            f"q{number}",
            *[f"q{number + 1}"] * (is_chained and number + 1 < count and rng.random() < 0.95),
            family="Quick",
            may_group=True,
            retries=1,
            has_marker=has_marker,
            has_own_outputs=rng.random() < own_share,
            seconds=rng.choice([0.5, 30]) if rng.random() < bad_luck else 0.05,
            script=rng.choices(mishaps, k=rng.randint(1, 2)) if rng.random() < bad_luck else [],
        )
        for number in range(count)
    ]


def tops(tasks):
    """Return the ids of those that none of the others needs."""
    needed = {dep for each in tasks for dep in each.deps}
    return [each.id for each in tasks if each.id not in needed]
