from harness import SERVICES, incident

JARS = [f"/usr/share/java/{name}.jar" for name in ("jetty9-server", "jetty9-http", "jetty9-io", "jetty9-util")]
CLASS_PATH = ":".join([*JARS, "/usr/share/java/servlet-api.jar", "."])


def jetty(scene, *options):
    scene.need(*JARS)
    scene.build("javac", "-cp", CLASS_PATH, "-d", ".", SERVICES / "JettyShop.java")
    return scene.serve("java", *options, "-cp", CLASS_PATH, "JettyShop")


@incident("lock", "JettyShop.reserveStock")
def jetty_synchronized(scene):
    service = jetty(scene)
    scene.load("/reserve", 30, warm_up=30)
    return service


@incident("thread", "JettyShop.awaitInvoice")
def jetty_single_executor(scene):
    service = jetty(scene)
    scene.load("/invoice", 60 if scene.faulty else 20, warm_up=30)
    return service


@incident("gc", "JettyShop.loadResults")
def jetty_small_heap(scene):
    service = jetty(scene, "-Xmx200m", "-XX:+UseSerialGC")
    scene.load("/search", 30, warm_up=70)
    return service


@incident("deadlock", "JettyShop.transfer")
def jetty_deadlock(scene):
    service = jetty(scene)
    for path in "/pay", "/refund":
        scene.load(path, 10, clients=3, warm_up=0)
    scene.load("/invoice", 5, warm_up=15)
    return service


@incident("leak", "JettyShop.rememberVisit")
def jetty_leak(scene):
    service = jetty(scene, "-Xmx256m")
    scene.load("/visit", 20, warm_up=60)
    return service
