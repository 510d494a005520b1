"""A shop in Flask, with an idle pool and a periodic job. Each route has one fault when FAULTY is 1."""

import copy
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import flask
import requests

FAULTY = os.environ["FAULTY"] == "1"
BACKEND = f"http://127.0.0.1:{os.environ.get('BACKEND')}/"
CATALOGUE = {f"item-{n}": {"price": n, "tags": [f"tag-{t}" for t in range(8)]} for n in range(2000)}

app = flask.Flask(__name__)
settings = {"currency": "EUR"}
settings_lock = threading.Lock()
receipts = []
mailers = ThreadPoolExecutor(4)
list(mailers.map(time.sleep, [0.01] * 4))


def flush_metrics():
    while True:
        sum(range(20_000))
        time.sleep(0.05)


def refresh_settings():
    while True:
        if FAULTY:
            with settings_lock:
                settings.update(requests.get(BACKEND).json())
        time.sleep(0.1)


def check_stock():
    return requests.get(BACKEND).json()


def price_basket():
    catalogue = copy.deepcopy(CATALOGUE) if FAULTY else CATALOGUE
    return sum(catalogue[f"item-{n}"]["price"] for n in range(20))


def read_settings():
    with settings_lock:
        return dict(settings)


def keep_receipt():
    receipts.append(os.urandom(64) * 1024)
    if not FAULTY:
        del receipts[:-10]


@app.route("/stock")
def stock():
    return check_stock()


@app.route("/basket")
def basket():
    return {"total": price_basket()}


@app.route("/settings")
def show_settings():
    return read_settings()


@app.route("/pay")
def pay():
    keep_receipt()
    return {}


threading.Thread(target=flush_metrics, daemon=True).start()
if os.environ.get("REFRESHES"):
    threading.Thread(target=refresh_settings, daemon=True).start()
