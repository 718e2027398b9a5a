"""Choose a pipeline from a seed. Only what does not depend on Luigi's timing is chosen."""

import random
from itertools import pairwise

_STATE_HABITS = {"loads": 0.3, "sets": 0.3, "wires": 0.3}
# Every task sees these, so they must happen in the first plan and not after some yield.
_GLOBAL_HABITS = {"last": 0.3, "registers": 0.3}
_FAILURES = {"raises": 0.08, "exits": 0.03, "broken": 0.04}


def generate(seed):
    return _Generator(random.Random(seed)).spec()


class _Generator:
    def __init__(self, rng):
        self.rng, self.nodes, self.made, self.archived = rng, [], [], []
        self.has_failures, self.is_cached = self.chance(0.3), self.chance(0.2)

    def chance(self, probability):
        return self.rng.random() < probability

    def spec(self):
        rng, root = self.rng, self.add("Group")
        root["deps"] = [self.graph(rng.randint(3, 7), is_first_plan=True) for _ in range(2)]
        has_family = self.chance(0.2)
        if has_family:
            root["deps"].append(self.family())
        if self.is_cached:
            root["deps"].append(self.cleaner())
        # A hundred new interpreters take long.
        is_forked = self.chance(0.9 if has_family else 0.6)
        return {
            "nodes": self.nodes,
            "made": self.made,
            "archived": self.archived,
            "process": "" if is_forked else rng.choice(["thread", "connection", "no-fork"]),
            "proxy": self.chance(0.3),
            "events": self.chance(0.5),
            "context": self.chance(0.3),
            "cache": self.is_cached,
            "daemons": rng.choice([0, 0, 2, 3]),
            "is_slow": self.chance(0.4),
        }

    def add(self, kind, **fields):
        node = {"n": len(self.nodes), "class": kind, "target": "file", "value": "none", "pages": 0}
        node |= {"steps": None, "is_removed": False}
        self.nodes.append(node | {key: [] for key in ("deps", "yields", "habits", "removes")})
        self.nodes[-1].update(fields)
        return self.nodes[-1]

    def graph(self, size, is_first_plan):
        """Add tasks with diamonds among them, and return the top one."""
        rng = self.rng
        nodes = [self.node(is_first_plan, is_top=not n) for n in range(size)]
        for place, node in enumerate(nodes[1:], 1):
            above = [each for each in nodes[:place] if each["class"] != "Feed"]
            # Objects that are made anew for each parent would give tasks that share an output.
            count = 1 if node["steps"] == "new-method" else rng.choice([1, 1, 2, 3])
            single = [each for each in above if not each["steps"] and each["class"] != "Group"]
            if node["steps"] == "new-method":
                above, node["steps"] = (single, "new-method") if single else (above, "method")
            for parent in rng.sample(above, min(len(above), count)):
                parent["deps"].append(node["n"])
                if node["steps"] == "new-method" and "wires" in parent["habits"]:
                    parent["habits"].remove("wires")
        for node in nodes:
            # A yield reaches only tasks of its own, which no two tasks share.
            while is_first_plan and node["class"] in ("Job", "Checked") and not node["steps"]:
                if not self.chance(0.2):
                    break
                tops = [self.graph(rng.randint(1, 3), False) for _ in range(rng.randint(1, 2))]
                node["yields"].append(tops)
        return nodes[0]["n"]

    def node(self, is_first_plan, is_top):
        rng = self.rng
        kinds = ["Job"] * 4 + ["Checked", "Group", "Step"] + ["Feed"] * (not is_top)
        node = self.add(rng.choice(kinds))
        is_made = self.chance(0.8 if self.has_failures else 1) if node["class"] == "Feed" else None
        if node["class"] in ("Job", "Checked", "Step"):
            habits = _STATE_HABITS | (_GLOBAL_HABITS if is_first_plan else {})
            habits |= _FAILURES if self.has_failures else {}
            if node["class"] == "Checked":  # Another worker may call its requires() once more.
                habits.pop("last", None)
            node["habits"] = [name for name, odds in habits.items() if self.chance(odds)]
            node["target"] = rng.choice(["file", "file", "two", "own"] + ["none"] * self.is_cached)
            is_made = node["target"] in ("file", "own") and self.chance(0.12)
            node["value"] = rng.choice(["none", "date", "nested", "text"])
            node["pages"] = rng.choice([0, 0, 3, 2000])
            if is_top and not is_first_plan:  # Luigi turns a yielded task's values into text.
                node["value"] = "text"
        if node["class"] == "Step":
            is_yielded = is_top and not is_first_plan
            # Luigi's cache and its summary of failures do not know a task that is made anew.
            may_be_new = not (is_top or self.is_cached or self.has_failures)
            kinds = [None, "method", "closure"] + ["new-method"] * may_be_new
            node["steps"] = rng.choice(kinds)
            node.update({"class": "Job", "steps": None} if is_yielded else {})
        if is_made:
            self.made.append(node["n"])
        return node

    def family(self):
        rng, top = self.rng, self.add(self.rng.choice(["Job", "Group"]))
        target, is_chain = rng.choice(["file", "file", "own", "archived"]), self.chance(0.3)
        parts = [self.add("Part", target=target) for _ in range(rng.randint(101, 130))]
        for part, following in pairwise(parts):
            part["deps"] = [following["n"]] * is_chain
        if target == "archived" and not is_chain:
            self.archived += [part["n"] for part in parts if self.chance(0.8)]
        if self.has_failures:
            rng.choice(parts)["habits"].append("raises")
        top["deps"] = [part["n"] for part in parts[: 1 if is_chain else None]]
        return top["n"]

    def cleaner(self):
        """With `cache_task_completion`, an input may be removed before another task needs it."""
        raw = self.add("Job", is_removed=True)
        packer = self.add("Job", deps=[raw["n"]], removes=[raw["n"]])
        return self.add("Job", deps=[raw["n"], packer["n"]])["n"]
