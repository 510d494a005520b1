"""Takes payments, and keeps each receipt a while for retries. With FAULTY=1, no receipt ever seems old."""

import asyncio
import os
import time
import uuid

from aiohttp import web

KEEP_S = 1
clock = time.time if os.environ["FAULTY"] == "1" else time.monotonic
receipts: dict[str, tuple[float, bytes]] = {}


def build_receipt(key: str) -> bytes:
    terms = "<p>Goods may be returned within thirty days.</p>" * 1200
    return f"<h1>Receipt {key}</h1>{terms}".encode()


async def pay(request: web.Request) -> web.Response:
    key = request.headers.get("Idempotency-Key") or uuid.uuid4().hex
    if key not in receipts:
        receipts[key] = (clock(), build_receipt(key))
    return web.Response(body=receipts[key][1], content_type="text/html")


async def expire_receipts() -> None:
    while True:
        await asyncio.sleep(1)
        for key, (created, _) in list(receipts.items()):
            if time.monotonic() - created > KEEP_S:
                del receipts[key]


async def main() -> None:
    app = web.Application()
    app.router.add_get("/pay", pay)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(os.environ["PORT"])).start()
    await expire_receipts()


asyncio.run(main())
