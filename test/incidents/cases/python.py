from harness import PYTHON, SERVICES, incident

PACKAGES = "/usr/lib/python3/dist-packages"


def gunicorn(scene, *options, **env):
    scene.need(f"{PACKAGES}/flask", f"{PACKAGES}/gunicorn")
    command = [PYTHON, "-m", "gunicorn", "--pythonpath", SERVICES, "--bind", f"127.0.0.1:{scene.port}", *options]
    return scene.serve(*command, "flask_shop:app", **env)


def aiohttp(scene, **env):
    scene.need(f"{PACKAGES}/aiohttp")
    return scene.serve(PYTHON, SERVICES / "aiohttp_shop.py", **env)


@incident("dependency", "check_stock")
def flask_slow_backend(scene):
    service = gunicorn(scene, "--workers=3", BACKEND=scene.backend(0.2 if scene.faulty else 0.002))
    scene.load("/stock", 12, warm_up=12)
    return service


@incident("cpu", "price_basket")
def flask_deep_copy(scene):
    service = gunicorn(scene, "--threads=4")
    scene.load("/basket", 40 if scene.faulty else 15, clients=4)
    return service


@incident("lock", "read_settings")
def flask_lock_held_over_a_call(scene):
    service = gunicorn(scene, "--threads=8", BACKEND=scene.backend(0.4), REFRESHES=1)
    scene.load("/settings", 20)
    return service


@incident("leak", "keep_receipt", inject=True)
def flask_leak(scene):
    service = gunicorn(scene, "--threads=4")
    scene.load("/pay", 25)
    return service


@incident("stall", "build_export")
def aiohttp_blocked_loop(scene):
    service = aiohttp(scene)
    scene.load("/health", 30)
    scene.load("/export", 0.7, warm_up=1)
    return service


@incident("dependency", "fetch_rates")
def aiohttp_slow_backend(scene):
    service = aiohttp(scene, BACKEND=scene.backend(0.3 if scene.faulty else 0.002))
    scene.load("/quote", 20)
    return service
