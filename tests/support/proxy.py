"""A real forward proxy on loopback, which keeps every byte that it is sent.

Whatever host a request names, it is passed to the one port of loopback that the test gave.
"""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field


@dataclass
class Proxy:
    url: str = ""
    seen: bytearray = field(default_factory=bytearray)


@asynccontextmanager
async def proxy(port, refusal=None):
    kept = Proxy()

    async def carry(reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                kept.seen += data
                writer.write(data)
        writer.close()

    async def handle(reader, writer):
        kept.seen += (head := await reader.readuntil(b"\r\n\r\n"))
        if refusal:
            writer.write(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % refusal)
            writer.close()
            return
        answers, onward = await asyncio.open_connection("127.0.0.1", port)
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            onward.write(head)
        await asyncio.gather(carry(reader, onward), carry(answers, writer))

    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        kept.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield kept
