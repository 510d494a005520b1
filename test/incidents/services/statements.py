"""A Flask application that works out an account's statement for each request."""

import threading
import time
from decimal import Decimal

from flask import Flask

app = Flask(__name__)
CENT = Decimal("0.01")
DAILY_INTEREST = Decimal("1.00001")
PAYMENTS = [Decimal(index % 2000 - 990) * CENT for index in range(50_000)]


def render_statement() -> str:
    balance = Decimal(0)
    for payment in PAYMENTS:
        balance = (balance * DAILY_INTEREST + payment).quantize(CENT)
    return f"balance: {balance}\n"


@app.get("/statement")
def statement() -> str:
    return render_statement()


def report_usage() -> None:
    while True:
        time.sleep(2)
        print(f"CPU seconds: {time.process_time():.1f}", flush=True)


threading.Thread(target=report_usage, daemon=True).start()
