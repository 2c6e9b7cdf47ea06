"""Pass one peer's connections on to the balancer.

It runs on the lab's network, but accepts on a socket that was made on the host. So the host needs no route,
firewall rule or sysctl, and the opening ends with the lab. Arguments: SOCKET_FD PEER TARGET_ADDRESS TARGET_PORT.
"""

import asyncio
import contextlib
import resource
import socket
import sys


async def _copy(source: socket.socket, sink: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    try:
        while data := await loop.sock_recv(source, 65536):
            await loop.sock_sendall(sink, data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        # Wake the opposite direction too.
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


async def _serve(client: socket.socket, target: tuple[str, int]) -> None:
    with client, socket.socket() as server, contextlib.suppress(OSError):
        for end in (client, server):
            end.setblocking(False)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.get_running_loop().sock_connect(server, target)
        await asyncio.gather(_copy(client, server), _copy(server, client))


async def relay(listener: socket.socket, peer: str, target: tuple[str, int]) -> None:
    listener.setblocking(False)
    async with asyncio.TaskGroup() as connections:
        while True:
            with contextlib.suppress(ConnectionError):
                client, address = await asyncio.get_running_loop().sock_accept(listener)
                if address[0] == peer:
                    connections.create_task(_serve(client, target))
                else:
                    client.close()


if __name__ == "__main__":
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    descriptor, peer, address, port = sys.argv[1:]
    asyncio.run(relay(socket.socket(fileno=int(descriptor)), peer, (address, int(port))))
