from harness import SERVICES, incident


def shop(scene, **env):
    scene.build("go", "build", "-o", "go_shop", SERVICES / "go_shop.go")
    return scene.serve(scene.folder / "go_shop", **env)


@incident("dependency", "main.fetchPrices")
def go_slow_backend(scene):
    service = shop(scene, BACKEND=scene.backend(0.3 if scene.faulty else 0.002))
    scene.load("/prices", 20)
    return service


@incident("lock", "main.readBalance")
def go_mutex_convoy(scene):
    service = shop(scene)
    scene.load("/balance", 40, clients=32)
    return service


@incident("leak", "main.notify")
def go_goroutine_leak(scene):
    service = shop(scene)
    scene.load("/order", 30)
    return service


@incident("throttled", "main.signToken")
def go_cpu_quota(scene):
    service = shop(scene)
    scene.service_cgroup.limit_cpu(10_000 if scene.faulty else 200_000)
    scene.load("/token", 100 if scene.faulty else 10)
    return service


@incident("allocation", "main.renderPage")
def go_garbage(scene):
    service = shop(scene)
    scene.load("/page", 15, clients=1)
    return service
