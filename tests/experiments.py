"""Experiments for a made-up host."""

from lab.plan.flags import Flags
from lab.plan.resolve import Host, resolve

ROOMY = Host("debian", available_mib=1 << 30)


def experiment(name=None, *, sets=(), varies=(), host=ROOMY, begun=None, **flags):
    return resolve(name, Flags.of(flags, sets, varies), host, begun)
