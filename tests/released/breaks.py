"""What in a new surface would break a program that was written for an old one."""

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")


def in_library(old, new, documented):
    """Of a class that is returned and not exported, only the `documented` members are public."""
    members = [member for kind in old["classes"] for member in kind["members"].values()]
    exported = {x["classes"][0] for x in (*old["names"].values(), *members) if x["kind"] == "class"}
    titles = {x["classes"][0]: path for path, x in old["names"].items() if x["kind"] == "class"}
    compared = {}

    def in_thing(path, was, now):
        if now is None:
            return [f"{path} is gone"]
        found = [
            f"{path}: its {part} was {was[part]}, and is {now.get(part)}"
            for part in ("kind", "value", "on the class")
            if part in was and was[part] != now.get(part)
        ]
        found += in_parameters(path, was.get("parameters", []), now.get("parameters", []))
        for kind in was.get("classes", []):
            trials = [in_class(path, kind, other) for other in now.get("classes") or [None]]
            found += min(trials, key=len)
        return found

    def in_class(path, before, after):
        if (before, after) not in compared:
            compared[before, after] = []  # Classes return each other.
            was, path = old["classes"][before], titles.get(before, path)
            now = {"members": {}, "bases": ["object"]} if after is None else new["classes"][after]
            found = [f"{path} is no longer a {x}" for x in was["bases"] if x not in now["bases"]]
            for name, member in was["members"].items():
                if before in exported or name in documented or name.startswith("__"):
                    found += in_thing(f"{path}.{name}", member, now["members"].get(name))
            compared[before, after] = list(dict.fromkeys(found))
        return compared[before, after]

    names = old["names"].items()
    return sorted({x for path, was in names for x in in_thing(path, was, new["names"].get(path))})


def in_parameters(path, old, new):
    found, taken = [], []
    for position, was in enumerate(old):
        if was["kind"] in VARIADIC:
            same = [each for each in new if each["kind"] == was["kind"]]
        elif was["kind"] == "POSITIONAL_ONLY":
            same = new[position : position + 1]
        else:
            same = [each for each in new if each["name"] == was["name"]]
        taken += same
        where = f"{path}({was['name']})"
        if not same:
            found.append(f"{where} is gone")
            continue
        now = same[0]
        if now["kind"] not in (was["kind"], "POSITIONAL_OR_KEYWORD"):
            found.append(f"{where} was {was['kind']}, and is {now['kind']}")
        elif was["kind"] in (*POSITIONAL, "VAR_POSITIONAL") and new.index(now) != position:
            found.append(f"{where} has moved")
        if was["default"] not in (None, now["default"]):
            found.append(f"{where}: its default was {was['default']}, and is {now['default']}")
    return found + [
        f"{path}({each['name']}) is new and required"
        for each in new
        if each not in taken and each["default"] is None and each["kind"] not in VARIADIC
    ]


def in_shells(old, new):
    found = [f"the route {route} is gone" for route in old["routes"] if route not in new["routes"]]
    for name, was in old["commands"].items():
        if name not in new["commands"]:
            found.append(f"{name} is gone")
            continue
        before, after = (
            {**each["flags"], **{f"argument {i + 1}": x for i, x in enumerate(each["arguments"])}}
            for each in (was, new["commands"][name])
        )
        for flag in before:
            found += _in_flag(f"{name} {flag}", before[flag], after.get(flag))
        found += [
            f"{name} {flag} is newly required"
            for flag in after
            if after[flag]["required"] and not before.get(flag, {}).get("required")
        ]
    return found


def _in_flag(path, was, now):
    if now is None:
        return [f"{path} is gone"]
    holds = {
        "default": was["required"] or was["default"] == now["default"],
        "repeats": now["repeats"] or not was["repeats"],
        "choices": not now["choices"] or set(was["choices"] or [None]) <= set(now["choices"]),
        **{part: was.get(part) == now.get(part) for part in ("takes a value", "turns off")},
    }
    return [f"{path}: {x} was {was[x]}, and is {now[x]}" for x, kept in holds.items() if not kept]
