"""The shop's baskets: a threaded server that keeps each in Redis, and prices and signs it. Arguments: the two ports."""

import hmac
import json
import random
import socket
import sys
from dataclasses import asdict, dataclass
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Item:
    product: int
    count: int
    price: str

    def total(self) -> Decimal:
        return (Decimal(self.price) * self.count * Decimal("1.19")).quantize(Decimal("0.01"))


def random_item() -> Item:
    return Item(random.randrange(3000), random.randint(1, 5), f"{random.uniform(1, 500):.2f}")


class Baskets(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def setup(self) -> None:
        super().setup()
        self.redis = socket.create_connection(("127.0.0.1", int(sys.argv[2]))).makefile("rwb")

    def ask_redis(self, *words: str) -> bytes:
        self.redis.write(f"*{len(words)}\r\n{''.join(f'${len(word)}{CRLF}{word}{CRLF}' for word in words)}".encode())
        self.redis.flush()
        head = self.redis.readline()
        return self.redis.readline() if head.startswith(b"$") and head != b"$-1\r\n" else b""

    def do_GET(self) -> None:
        stored = self.ask_redis("GET", self.path)
        items = [Item(**fields) for fields in json.loads(stored)] if stored else [random_item() for _ in range(20)]
        items = sorted([*items[1:], random_item()], key=Item.total)
        text = json.dumps([asdict(item) for item in items])
        self.ask_redis("SETEX", self.path, "120", text)
        signature = hmac.new(b"shop", text.encode(), "sha256").hexdigest()
        reply = {"items": json.loads(text), "total": str(sum(map(Item.total, items))), "signature": signature}
        body = json.dumps(reply, indent=1).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


CRLF = "\r\n"

if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Baskets)
    print("ready", flush=True)
    server.serve_forever()
