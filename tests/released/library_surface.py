"""Print the public API of whichever `reticent` is imported, as JSON.

`names` maps each public name to what it is. Classes are listed apart and referred to by number,
so the description does not depend on where a class is defined, nor on the name of one that is
only returned.
"""

import dis
import enum
import functools
import importlib
import inspect
import itertools
import json
import re
import sys
import typing

import polars as pl

import reticent as dp

OPERATORS = {
    f"__{name}__"
    for name in (
        *("add", "sub", "mul", "truediv", "rshift", "radd", "rsub", "rmul", "rrshift"),
        *("eq", "hash", "lt", "le", "gt", "ge", "bool", "float"),
        *("getitem", "iter", "len", "contains", "enter", "exit"),
    )
}
CLASSES = []


def unannotated():
    """Public objects that no annotation leads to."""
    space = dp.vector_domain(dp.atom_domain(T=int)), dp.symmetric_distance()
    count = space >> dp.t.then_count()
    chain = dp.Context.compositor([1], dp.unit_of(contributions=1), dp.loss_of(1)).query(epsilon=1)
    curve = dp.c.make_zCDP_to_approxDP(count >> dp.m.then_gaussian(1.0)).map(1)
    return {"pl.Expr.dp": pl.col.x.dp, "a query on values": chain, "a privacy curve": curve}


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").split(".")[0].startswith("reticent")


def names_in(path):
    module = importlib.import_module(path)
    for name in module.__all__:
        thing = getattr(module, name)
        yield f"{path}.{name}", describe(thing)
        if inspect.ismodule(thing):
            yield from names_in(f"{path}.{name}")


def describe(thing):
    if inspect.ismodule(thing):
        return {"kind": "module"}
    if inspect.isclass(thing) and is_ours(thing):
        return {"kind": "class", "classes": [number(thing)], "parameters": constructor(thing)}
    if inspect.isroutine(thing):
        return {"kind": "function", "classes": returned(thing), "parameters": parameters(thing)}
    return {"kind": "value", "value": spelled(thing)}


def number(kind):
    if kind not in CLASSES:
        CLASSES.append(kind)
    return CLASSES.index(kind)


def constructor(kind):
    inherited = issubclass(kind, enum.Enum) or not inspect.isfunction(kind.__init__)
    return [] if inherited else parameters(kind)


def parameters(function):
    return [
        {
            "name": each.name,
            "kind": each.kind.name,
            "default": None if each.default is each.empty else spelled(each.default),
        }
        for each in inspect.signature(function).parameters.values()
        if not each.name.startswith("_") and each.name != "self"
    ]


def spelled(value):
    if inspect.isclass(value) or inspect.isroutine(value):
        return value.__name__
    if isinstance(value, enum.Enum):
        return f"{value.name} = {value.value!r}"
    return re.sub(r"\breticent\w*\.(\w+\.)*| at 0x\w+", "", repr(value))


def returned(function):
    function = inspect.unwrap(function)
    annotation = getattr(function, "__annotations__", {}).get("return")
    return mentioned(annotation, getattr(function, "__globals__", {}))


def mentioned(annotation, scope):
    """The numbers of our classes in an annotation."""
    found, waiting, seen = [], [annotation], set()
    for hint in waiting:
        text = hint.__forward_arg__ if isinstance(hint, typing.ForwardRef) else hint
        if isinstance(text, str):
            words = [word for word in re.findall(r"\w+", text) if word not in seen]
            seen.update(words)
            waiting += [scope.get(word) or getattr(dp, word, None) for word in words]
        elif inspect.isclass(hint) and is_ours(hint):
            found.append(number(hint))
        elif isinstance(hint, typing.TypeVar) and inspect.isclass(hint.__bound__):
            waiting += [hint.__bound__, *hint.__bound__.__subclasses__()]
        elif typing.get_origin(hint) is not typing.Literal:
            waiting += [typing.get_origin(hint), *typing.get_args(hint)] if hint else []
    return found


def describe_class(kind):
    ours = [base for base in reversed(kind.__mro__) if is_ours(base)]
    members = {}
    for base in ours:
        scope = vars(sys.modules[base.__module__])
        members |= {name: {"kind": "attribute"} for name in assigned(base) if name not in members}
        members |= {name: member(kind, name) for name in vars(base) if not name.startswith("_")}
        if not issubclass(kind, enum.Enum):
            members |= {
                name: {"kind": "attribute", "classes": mentioned(hint, scope)}
                for name, hint in inspect.get_annotations(base).items()
                if not name.startswith("_")
            }
    members = {name: found for name, found in members.items() if not name.startswith("_")}
    defined = {name for base in ours for name, value in vars(base).items() if value is not None}
    members |= {name: {"kind": "operator"} for name in defined & OPERATORS}
    if "__call__" in defined:
        members["__call__"] = describe(kind.__call__)
    exported = {
        getattr(dp, name): name for name in dp.__all__ if inspect.isclass(getattr(dp, name))
    }
    bases = [
        exported.get(base, base.__name__)
        for base in kind.__mro__[1:]
        if base in exported or not (is_ours(base) or base.__module__ in ("abc", "typing"))
    ]
    return {"members": members, "bases": bases}


def member(kind, name):
    found = inspect.getattr_static(kind, name)
    if isinstance(found, property | functools.cached_property):
        getter = found.fget if isinstance(found, property) else found.func
        return {"kind": "attribute", "classes": returned(getter)}
    if inspect.isdatadescriptor(found) and not issubclass(kind, enum.Enum):
        return {"kind": "attribute"}
    if isinstance(found, staticmethod | classmethod):
        return {**describe(getattr(kind, name)), "on the class": True}
    gives_itself = getattr(found, "__annotations__", {}).get("return") is typing.Self
    return describe(getattr(kind, name)) | ({"classes": [number(kind)]} if gives_itself else {})


def assigned(kind):
    """The attributes that a class's methods set on `self`, such as those of a fitted model."""
    for method in filter(inspect.isfunction, vars(kind).values()):
        steps = list(dis.get_instructions(inspect.unwrap(method)))
        for load, store in itertools.pairwise(steps):
            loaded = (
                load.argval[-1] if isinstance(load.argval, tuple) and load.argval else load.argval
            )
            if store.opname == "STORE_ATTR" and loaded == "self":
                yield store.argval


if __name__ == "__main__":
    names = dict(names_in("reticent"))
    samples = unannotated()
    names |= {name: {"kind": "object", "classes": [number(type(x))]} for name, x in samples.items()}
    steps = set(dir(samples["a query on values"]))
    names |= {f"a query on values: {name}": {"kind": "step"} for name in steps}
    # Describing a class finds more of them, and the list grows as it is read.
    json.dump({"names": names, "classes": [describe_class(kind) for kind in CLASSES]}, sys.stdout)
