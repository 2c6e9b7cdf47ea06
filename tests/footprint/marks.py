import pytest

from lab.host.record import current_host

needs_plugins = pytest.mark.skipif(current_host().guest == "fedora", reason="Fedora's QEMU takes no plugins")
