"""The namespaces and the private libvirtd in which guests live."""
