"""Reads events out, whether they are objects or decoded JSON."""

import msgspec

READS_ALL = {"tools": {"*": {"effect": "read"}}}


def kind(out):
    return out.__struct_config__.tag


def rules(verdict):
    return [reason["rule"] for reason in msgspec.to_builtins(verdict)["reasons"]]


def shown(outs):
    return "".join(out["text"] for out in msgspec.to_builtins(list(outs)) if out["type"] == "chunk")
