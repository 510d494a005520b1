from harness import SERVICES, incident


@incident("cpu", "searchCatalogue")
def express_json_copy(scene):
    scene.need("/usr/share/nodejs/express")
    service = scene.serve("node", SERVICES / "express_shop.js", NODE_PATH="/usr/share/nodejs")
    scene.load("/search", 60 if scene.faulty else 15, warm_up=20)
    return service


@incident("dependency", "*fetch_shipping")
def sinatra_slow_backend(scene):
    backend = scene.backend(0.2 if scene.faulty else 0.002)
    command = ["puma", "--bind", f"tcp://127.0.0.1:{scene.port}", "--threads", "8:8", SERVICES / "sinatra_shop.ru"]
    service = scene.serve(*command, BACKEND=backend)
    scene.load("/shipping", 15)
    return service


@incident("cpu", "check_password")
def php_dear_hash(scene):
    service = scene.serve("php", "-S", f"127.0.0.1:{scene.port}", SERVICES / "php_shop.php")
    scene.load("/", 30 if scene.faulty else 15, clients=2)
    return service
