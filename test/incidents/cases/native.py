import os

from harness import SERVICES, incident


def shop(scene, *prefix):
    scene.build("gcc", "-O2", "-g", "-pthread", "-o", "c_shop", SERVICES / "c_shop.c")
    return scene.serve(*prefix, scene.folder / "c_shop")


@incident("deadlock", "transfer")
def c_deadlock(scene):
    service = shop(scene)
    scene.load("/login", 5)
    scene.load("/pay", 10, clients=3, warm_up=0)
    scene.load("/refund", 10, clients=3, warm_up=0)
    return service


@incident("leak", "open_session", inject=True)
def c_leak(scene):
    service = shop(scene)
    scene.load("/login", 30)
    return service


@incident("starved", "resize_image")
def c_noisy_neighbour(scene):
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
    service = shop(scene, *pinned)
    for _ in range(4 if scene.faulty else 0):
        scene.serve(*pinned, "sh", "-c", "while :; do :; done", listens=False)
    scene.load("/image", 80 if scene.faulty else 10, clients=2)
    return service


@incident("dependency", "append_journal")
def c_fsync(scene):
    service = shop(scene)
    scene.load("/order", 300 if scene.faulty else 20, clients=3)
    return service


@incident("stall", "keysCommand")
def redis_keys(scene):
    options = ["--port", scene.port, "--bind", "127.0.0.1", "--save", "", "--enable-debug-command", "local"]
    service = scene.serve("redis-server", *options)
    client = ["redis-cli", "-p", scene.port]
    scene.processes.output(*client, "debug", "populate", 1_500_000 if scene.faulty else 1000)
    scene.beside(*client, "-r", -1, "-i", 0.01, "get", "key:1")
    scene.beside(*client, "-r", -1, "-i", 1, "keys", "session:*")
    return service


@incident("leak", "open_session")
def c_leak_without_injection(scene):
    return c_leak(scene)
