"""Writes plan JSON of many shapes and any size, laid out as the engine does, for the `render` part.

A shape is a few groups of resources. Each group has a story (what the plan does), a kind of values and a layout
(how its addresses repeat). To write one plan, name a seed or one group:

    python3 scripts/benchmark/shapes.py 'seed 3' 10000 plan.json
    python3 scripts/benchmark/shapes.py shift/tiny/count 10000 plan.json
"""

import itertools
import json
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

MOST_SECONDS = 0.5
SIZES = [10_000, 100_000]
# `bare` leaves out the state and the planned values, which makes the same changes a much smaller file.
CASES = ["maps", "maps, bare", *(f"seed {seed}" for seed in range(6))]

PROVIDER = "registry.opentofu.org/example/cloud"
WIDTH = 20
GROUPS_PER_SEED = 3
# Instances take turns among this many drawn values, and each fills in its own name.
VARIANTS = 7
PER_MODULE = 10
CHAIN_LENGTH = 25

Json = Any
# Draws the value of one item. `<A>` and `<B>` stand for the names of two neighbouring items.
Draw = Callable[[random.Random, str], Json]


def compact(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def word(rng: random.Random) -> str:
    return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=4))


def rules(rng: random.Random, item: str) -> Json:
    return [
        {"match": [{"hosts": [f"{word(rng)}.{item}"], "port": rng.randrange(1, 9000)}], "log": False, "note": None}
        for _ in range(WIDTH // 4)
    ]


VALUES: dict[str, Draw] = {
    "map": lambda rng, item: {f"key{at:02}": f"{word(rng)}-{item}" for at in range(WIDTH)},
    "own-keys": lambda rng, item: {f"{item}-{word(rng)}": word(rng) for _ in range(WIDTH)},
    "list": lambda rng, item: [f"{word(rng)}-{item}" for _ in range(WIDTH)],
    "set": lambda rng, item: sorted(f"{item}-{member:02}" for member in rng.sample(range(WIDTH + 4), WIDTH)),
    "blocks": rules,
    "lines": lambda rng, item: "".join(f"{word(rng)} = {item}\n" for _ in range(WIDTH)),
    "json": lambda rng, item: compact({"Statement": rules(rng, item)}),
    "tiny": lambda rng, _: [rng.randrange(10) for _ in range(2 * WIDTH)],
    "fractions": lambda rng, _: [{"weight": rng.randrange(1, 999) / 8} for _ in range(WIDTH // 2)],
    "scalar": lambda rng, _: word(rng),
}
MARKS = ["plain", "unknown", "sensitive"]


@dataclass(frozen=True)
class Place:
    """Where an object is. The call is empty in the root module, and a key is `None` without `count` or `for_each`."""

    block: str
    key: int | str | None = None
    call: str = ""
    call_key: int | str | None = None

    def module(self) -> str:
        return f"module.{self.call}{brackets(self.call_key)}" if self.call else ""


def brackets(key: int | str | None) -> str:
    """The key as it is written inside a JSON string."""
    return "" if key is None else f"[{key}]" if isinstance(key, int) else f'[\\"{key}\\"]'


def item_name(number: int) -> str:
    """Distinct for each number, and not in its order."""
    return f"{number * 2_654_435_761 % 2**28:07x}"


LAYOUTS: dict[str, Callable[[str, int], Place]] = {
    "count": lambda name, at: Place(name, at),
    "for_each": lambda name, at: Place(name, item_name(at)),
    "blocks": lambda name, at: Place(f"{name}_{at:06}"),
    "module-count": lambda name, at: Place("this", None, name, at),
    "module-for_each": lambda name, at: Place("this", at % PER_MODULE, name, item_name(at // PER_MODULE)),
    "modules": lambda name, at: Place(f"r{at % PER_MODULE}", None, f"{name}_{at // PER_MODULE:05}"),
}


@dataclass(frozen=True)
class Group:
    story: str
    values: str
    layout: str
    marks: str = "plain"

    def __str__(self) -> str:
        return f"{self.story}/{self.values}/{self.layout}/{self.marks}"


@dataclass(frozen=True)
class Run:
    """Objects with one action. `before`, `after` and `stored` have the arguments of each variant."""

    numbers: range
    place: Callable[[int], Place]
    actions: list[str]
    before: list[Json] | None
    after: list[Json] | None
    reason: str | None = None
    # What the state had, if the refresh found something else.
    stored: list[Json] | None = None
    moved_from: Callable[[int], Place] | None = None
    needs: Callable[[int], Iterable[Place]] = lambda _: ()
    details: dict[str, Json] = field(default_factory=dict)
    is_output: bool = False


class Stories:
    """Each public method gives the runs of one story, which change about `size` resources."""

    def __init__(self, group: Group, size: int, name: str, rng: random.Random) -> None:
        self._group, self._name, self._rng = group, name, rng
        self._all, self._half = range(size), range(size // 2)
        self._here, self._there = self._placed(name), self._placed(f"{name}_new")
        self._old, self._new = self._drawn("<A>"), self._drawn("<A>")

    def _placed(self, name: str, layout: str | None = None) -> Callable[[int], Place]:
        place = LAYOUTS[layout or self._group.layout]
        return lambda at: place(name, at)

    def _drawn(self, item: str) -> list[Json]:
        return [{"name": item, "settings": VALUES[self._group.values](self._rng, item)} for _ in range(VARIANTS)]

    def _deleted_and_created(self, old: list[Json], new: list[Json]) -> list[Run]:
        return [
            Run(self._half, self._here, ["delete"], old, None, "delete_because_no_resource_config"),
            Run(self._half, self._there, ["create"], None, new),
        ]

    def update(self) -> list[Run]:
        return [Run(self._all, self._here, ["update"], self._old, self._new)]

    def replacement(self) -> list[Run]:
        run = Run(self._all, self._here, ["delete", "create"], self._old, self._new, "replace_because_cannot_update")
        return [replace(run, details={"replace_paths": [["settings"]]})]

    def drift(self) -> list[Run]:
        return [Run(self._all, self._here, ["update"], self._old, self._new, stored=self._new)]

    def move(self) -> list[Run]:
        return [Run(self._all, self._there, ["no-op"], self._old, self._old, moved_from=self._here)]

    def imports(self) -> list[Run]:
        return [Run(self._all, self._here, ["update"], self._old, self._new, details={"importing": {"id": "i-<A>"}})]

    def outputs(self) -> list[Run]:
        return [Run(self._all, self._placed(self._name, "blocks"), ["update"], self._old, self._new, is_output=True)]

    def rename(self) -> list[Run]:
        return self._deleted_and_created(self._old, self._old)

    def rename_edited(self) -> list[Run]:
        return self._deleted_and_created(self._old, [{**one, "size": "large"} for one in self._old])

    def rename_identical(self) -> list[Run]:
        same = self._drawn("same")[:1] * VARIANTS
        return self._deleted_and_created(same, same)

    def look_alike(self) -> list[Run]:
        """They share most values, but no creation is a deletion renamed."""
        shared = self._drawn("same")
        old, new = ([{**one, "name": name} for one in shared] for name in ["old-<A>", "new-<A>"])
        return self._deleted_and_created(old, new)

    def recombined(self) -> list[Run]:
        """They have no names, and each creation has the values of two deletions."""
        old = [{"settings": one["settings"], "zone": f"zone-{at}"} for at, one in enumerate(self._drawn("same"))]
        new = [{**one, "zone": f"zone-{(at + 1) % VARIANTS}"} for at, one in enumerate(old)]
        return self._deleted_and_created(old, new)

    def unrelated(self) -> list[Run]:
        return self._deleted_and_created(self._old, self._drawn("new-<A>"))

    def split_module(self) -> list[Run]:
        """Each resource of one module goes to a module of its own."""
        deleted, created = self.rename()
        return [
            replace(deleted, place=lambda at: Place(f"r{at:06}", None, self._name)),
            replace(created, place=lambda at: Place(f"r{at:06}", None, f"{self._name}_{at:06}")),
        ]

    def _counted(self) -> Callable[[int], Place]:
        return self._placed(self._name, "module-count" if "module" in self._group.layout else "count")

    def shift(self) -> list[Run]:
        """The first item has left the list under `count`."""
        following = json.loads(compact(self._old[1:] + self._old[:1]).replace("<A>", "<B>"))
        return [
            Run(self._all[:-1], self._counted(), ["update"], self._old, following),
            Run(self._all[-1:], self._counted(), ["delete"], self._old, None, "delete_because_count_index"),
        ]

    def small_shifts(self) -> list[Run]:
        """The same in very many modules, each of which also gains an item."""
        shifted, _ = self.shift()
        return [replace(shifted, place=self._placed(self._name, "module-for_each"))]

    def hole(self) -> list[Run]:
        """The state has only the upper half of the indexes."""
        same = self._drawn("same")[:1] * VARIANTS
        return [
            Run(self._half, self._counted(), ["create"], None, same),
            Run(self._all[len(self._half) :], self._counted(), ["delete"], same, None, "delete_because_count_index"),
        ]

    def chains(self) -> list[Run]:
        """Deletions that depend on one another. The state lists indirect dependencies too."""
        place = self._placed(self._name, "modules" if "module" in self._group.layout else "blocks")
        run = Run(self._all, place, ["delete"], self._old, None, "delete_because_no_resource_config")
        return [replace(run, needs=lambda at: map(place, range(at - at % CHAIN_LENGTH, at)))]

    def in_use(self) -> list[Run]:
        """Updates that drop their references to what is deleted."""
        using = [{**one, "target": "i-<A>"} for one in self._new]
        deleted, _ = self.rename()
        return [deleted, Run(self._half, self._there, ["update"], using, self._new, needs=lambda at: [self._here(at)])]


STORIES = [name for name in vars(Stories) if not name.startswith("_")]


def groups_of(shape: str) -> list[Group]:
    if shape.startswith("maps"):
        return [Group("update", "map", "count")]
    if not shape.startswith("seed "):
        return [Group(*shape.split("/"))]

    # Dealt like cards, so that a few seeds in a row have every story, kind of values, layout and mark.
    def dealt(cards: Iterable[str]) -> Iterator[str]:
        rng, deck = random.Random(" ".join(cards)), list(cards)
        while True:
            yield from rng.sample(deck, len(deck))

    first = int(shape.removeprefix("seed ")) * GROUPS_PER_SEED
    groups = map(Group, dealt(STORIES), dealt(VALUES), dealt(LAYOUTS), dealt(MARKS))
    return list(itertools.islice(groups, first, first + GROUPS_PER_SEED))


def empty_mask(value: Json) -> Json:
    """The engine's mask for a value with no mark: its collections, without the scalars of its objects."""
    if isinstance(value, dict):
        return {key: empty_mask(one) for key, one in value.items() if isinstance(one, (dict, list))}
    return [empty_mask(one) for one in value] if isinstance(value, list) else False


class Entries:
    """The entries of one run in each part of the plan, as JSON text."""

    def __init__(self, run: Run, type_name: str, marks: str) -> None:
        self.run, self.type_name, self.marks = run, type_name, marks

    def existing(self, arguments: Json) -> Json:
        computed = {"status": {"phase": "ready", "since": "<A>"}} if self.marks == "unknown" else {}
        return {"id": "i-<A>", **arguments, **computed}

    def sensitive(self, value: Json) -> Json:
        marked = {"settings": True} if self.marks == "sensitive" else {}
        return False if value is None else {**empty_mask(value), **marked}

    def change(self, before: Json, after: Json, actions: list[str]) -> Json:
        unknown = {} if after is None or actions == ["no-op"] else empty_mask(after)
        if after is not None:
            after = self.existing(after)
            computed = ["id"] * ("create" in actions) + ["status"] * ("status" in after and actions != ["no-op"])
            unknown |= dict.fromkeys(computed, True)
            after = {key: one for key, one in after.items() if key not in computed}
        before = before and self.existing(before)
        masks = {"before_sensitive": self.sensitive(before), "after_sensitive": self.sensitive(after)}
        return {"actions": actions, "before": before, "after": after, "after_unknown": unknown, **masks}

    def planned(self) -> list[Json]:
        nothing = [None] * VARIANTS
        sides = zip(self.run.before or nothing, self.run.after or nothing, strict=True)
        return [self.change(before, after, self.run.actions) | self.run.details for before, after in sides]

    def address(self, place: Place) -> str:
        return f"{place.module()}.{self.type_name}.{place.block}{brackets(place.key)}".lstrip(".")

    def head(self, place: Place, is_change: bool) -> str:
        module = f'"module_address":"{place.module()}",' if is_change and place.call else ""
        index = "" if place.key is None else f'"index":{json.dumps(place.key)},'
        names = f'"mode":"managed","type":"{self.type_name}","name":"{place.block}"'
        return f'{{"address":"{self.address(place)}",{module}{names},{index}"provider_name":"{PROVIDER}",'

    def filled(self, variants: list[Json]) -> Iterator[tuple[int, Place, str]]:
        """For each object, the fields of its variant with the closing brace."""
        texts = [compact(variant)[1:] for variant in variants]
        for at in self.run.numbers:
            text = texts[at % VARIANTS].replace("<A>", item_name(at)).replace("<B>", item_name(at + 1))
            yield at, self.run.place(at), text

    def changes(self) -> Iterator[str]:
        reason = {"action_reason": self.run.reason} if self.run.reason else {}
        for at, place, text in self.filled([{"change": change, **reason} for change in self.planned()]):
            moved = f'"previous_address":"{self.address(self.run.moved_from(at))}",' if self.run.moved_from else ""
            yield self.head(place, True) + moved + text

    def drift(self) -> Iterator[str]:
        if self.run.stored and self.run.before:
            found = [
                self.change(stored, before, ["no-op"]) | {"actions": ["update"]}
                for stored, before in zip(self.run.stored, self.run.before, strict=True)
            ]
            for _, place, text in self.filled([{"change": change} for change in found]):
                yield self.head(place, True) + text

    def snapshot(self, side: str) -> Iterator[tuple[str, str]]:
        """Each object on this side of the plan, after the address of its module."""
        changes = self.planned()
        if changes[0][side] is None:
            return
        variants = [
            {"schema_version": 0, "values": change[side], "sensitive_values": change[f"{side}_sensitive"]}
            for change in changes
        ]
        for at, place, text in self.filled(variants):
            needs = [f'"{self.address(Place(it.block, call=it.call))}"' for it in self.run.needs(at)]
            depends_on = f'"depends_on":[{",".join(needs)}],' if needs and side == "before" else ""
            yield place.module(), self.head(place, False) + depends_on + text

    def outputs(self, side: str | None) -> Iterator[str]:
        """The changes of outputs, or with a side, their values."""
        is_marked = self.marks == "sensitive"
        marks = {"before_sensitive": is_marked, "after_sensitive": is_marked, "after_unknown": False}
        variants = [{"sensitive": is_marked, "value": one[side]} if side else one | marks for one in self.planned()]
        return (f'"{place.block}":{{{text}' for _, place, text in self.filled(variants))

    def blocks(self) -> Iterator[tuple[str, str]]:
        """The configuration of each block, after the name of its module call."""
        if not self.run.after:
            return
        expressions = compact({name: {"references": [f"var.{name}"]} for name in self.run.after[0]})
        rest = f'"provider_config_key":"cloud","expressions":{expressions},"schema_version":0}}'
        for call, places in itertools.groupby(map(self.run.place, self.run.numbers), lambda place: place.call):
            for block, _ in itertools.groupby(place.block for place in places):
                names = f'"mode":"managed","type":"{self.type_name}","name":"{block}"'
                yield call, f'{{"address":"{self.type_name}.{block}",{names},{rest}'


def joined(opening: str, entries: Iterable[Iterable[str]], closing: str) -> Iterator[str]:
    """Each entry is a text, or the pieces of one."""
    yield opening
    for position, entry in enumerate(entries):
        yield "," if position else ""
        yield from [entry] if isinstance(entry, str) else entry
    yield closing


def by_module(entries: Iterable[tuple[str, str]]) -> Iterator[tuple[str, Iterator[str]]]:
    for module, own in itertools.groupby((entry for entry in entries if entry[0]), lambda entry: entry[0]):
        yield module, distinct(own)


def in_root(entries: Iterable[tuple[str, str]]) -> Iterator[str]:
    return distinct(entry for entry in entries if not entry[0])


def distinct(entries: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Two runs in a row may configure the same block."""
    return (text for (_, text), _ in itertools.groupby(entries))


def snapshot(resources: list[Entries], outputs: list[Entries], side: str) -> Iterator[str]:
    def objects(in_modules: bool) -> Iterator[tuple[str, str]]:
        return (one for run in resources if bool(run.run.place(0).call) == in_modules for one in run.snapshot(side))

    yield from joined('{"outputs":{', (one for run in outputs for one in run.outputs(side)), "},")
    yield from joined('"root_module":{"resources":[', in_root(objects(False)), "],")
    children = (joined('{"resources":[', own, f'],"address":"{module}"}}') for module, own in by_module(objects(True)))
    yield from joined('"child_modules":[', children, "]}}")


def pieces(shape: str, size: int) -> Iterator[str]:
    groups, rng = groups_of(shape), random.Random(shape)
    runs = [
        Entries(run, f"cloud_kind{number}", group.marks)
        for number, group in enumerate(groups)
        for run in getattr(Stories(group, size // len(groups), f"group{number}", rng), group.story)()
    ]
    resources, outputs = ([one for one in runs if one.run.is_output == wanted] for wanted in [False, True])

    yield '{"format_version":"1.2","terraform_version":"1.11.5",'
    if not shape.endswith("bare"):
        yield '"planned_values":'
        yield from snapshot(resources, outputs, "after")
        yield ',"prior_state":{"format_version":"1.0","terraform_version":"1.11.5","values":'
        yield from snapshot(resources, outputs, "before")
        yield "},"
    yield from joined('"resource_drift":[', (one for run in resources for one in run.drift()), "],")
    yield from joined('"resource_changes":[', (one for run in resources for one in run.changes()), "],")
    yield from joined('"output_changes":{', (one for run in outputs for one in run.outputs(None)), "},")
    yield f'"configuration":{{"provider_config":{{"cloud":{{"name":"cloud","full_name":"{PROVIDER}"}}}},'
    yield from joined('"root_module":{"resources":[', in_root(one for run in resources for one in run.blocks()), "],")
    calls = (
        joined(f'"{call}":{{"source":"./part","module":{{"resources":[', own, "]}}")
        for call, own in by_module(one for run in resources for one in run.blocks())
    )
    yield from joined('"module_calls":{', calls, '}}},"errored":false}')


def write_plan(shape: str, size: int, path: Path) -> None:
    """Writes piece by piece, because a child's peak memory starts from that of this process."""
    with path.open("w") as file:
        file.writelines(pieces(shape, size))


if __name__ == "__main__":
    write_plan(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
    print(", ".join(map(str, groups_of(sys.argv[1]))))
