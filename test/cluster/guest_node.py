"""A node in QEMU: systemd, containerd and a kubelet on cgroup v2 alone. Its network leads only to the API server."""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from cluster import SERVICE_IP, Cluster, free_port
from images import copy_with_libraries, pack_image

from support.paths import ROOT, workload

MODULES = ["virtio_pci", "virtio_blk", "virtio_net", "ext4", "crc32c_generic", "overlay", "veth"]
INIT = """#!/busybox sh
/busybox mount -t devtmpfs none /dev
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t ext4 /dev/vda /root && exec /busybox switch_root /root /usr/lib/systemd/systemd --unit=node.target
"""


class GuestNode:
    def __init__(self, cluster: Cluster, names: list[str]) -> None:
        """The image `localhost/shop:1` has the node_load workload under each of `names`."""
        self.cluster = cluster
        self.folder = cluster.folder
        self.packages = Path(os.environ["NODE_PACKAGES"])
        self.busybox = self.packages / "usr/bin/busybox"
        self.results_port = free_port()
        (self.kernel,) = self.packages.glob("boot/vmlinuz-*")
        network = [
            "user,model=virtio-net-pci,restrict=on,net=10.96.0.0/16,host=10.96.0.2",
            f"guestfwd=tcp:{SERVICE_IP}:443-cmd:{self.busybox} nc 127.0.0.1 {cluster.port}",
            f"hostfwd=tcp:127.0.0.1:{self.results_port}-10.96.0.15:7000",
        ]
        # test/guests/guest.py says why there is no cmpxchg16b.
        command = [
            "qemu-system-x86_64",
            "-cpu",
            "Nehalem,+xsave,-cx16",
            "-m",
            "3G",
            "-smp",
            "2",
            "-nodefaults",
            "-no-reboot",
        ]
        command += ["-display", "none", "-serial", "file:console", "-nic", ",".join(network)]
        command += ["-drive", f"file={self._make_disk(names)},format=raw,if=virtio,cache=unsafe"]
        settings = "console=ttyS0 quiet panic=-1 cryptomgr.notests mitigations=off transparent_hugepage=never"
        command += ["-kernel", self.kernel, "-initrd", self._make_initramfs(), "-append", settings]
        self.process = cluster.processes.start(*command)

    def _make_initramfs(self) -> Path:
        root, image = self.folder / "initramfs", self.folder / "initramfs.cpio"
        for name in ("dev", "modules", "root"):
            (root / name).mkdir(parents=True)
        shutil.copy(self.busybox, root)
        (root / "init").write_text(INIT)
        (root / "init").chmod(0o755)
        release = self.kernel.name.removeprefix("vmlinuz-")
        output = self.cluster.processes.output
        output("depmod", "--basedir", self.packages / "usr", release)
        steps = output("modprobe", "-d", self.packages / "usr", "-S", release, "--show-depends", "--all", *MODULES)
        for index, module in enumerate(dict.fromkeys(re.findall(r"^insmod (\S+)", steps, re.MULTILINE))):
            shutil.copy(module, root / f"modules/{index:02}-{Path(module).name}")
        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        subprocess.run(["cpio", "--quiet", "-oH", "newc", "-O", image], input=names, text=True, cwd=root, check=True)
        return image

    def _make_images(self, folder: Path, names: list[str]) -> None:
        quartet, pause, shop = (self.folder / f"image-{name}" for name in ("quartet", "pause", "shop"))
        self.cluster.processes.output(ROOT / "scripts/make-image-root", quartet)
        pack_image("localhost/quartet:0.2.0", quartet, ["/usr/bin/quartet"], folder / "quartet.tar")
        copy_with_libraries(self.busybox, pause / "usr/bin/sleep", pause)
        pack_image("localhost/pause:1", pause, ["sleep", "inf"], folder / "pause.tar")
        for name in ("sh", "timeout"):
            copy_with_libraries(self.busybox, shop / "usr/bin" / name, shop)
        for name in names:
            copy_with_libraries(workload("node_load"), shop / "usr/bin" / name, shop)
        pack_image("localhost/shop:1", shop, [], folder / "shop.tar")

    def _make_disk(self, names: list[str]) -> Path:
        root, disk = self.folder / "root", self.folder / "disk"
        shutil.copytree(self.packages, root, symlinks=True, ignore=shutil.ignore_patterns("modules", "doc", "locale"))
        shutil.copytree(Path(__file__).with_name("files"), root, dirs_exist_ok=True)
        for name in ("images", "dev", "proc", "sys", "run", "tmp"):
            (root / name).mkdir(exist_ok=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            if not (root / name).exists():
                (root / name).symlink_to(f"usr/{name}")
        (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
        (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        (root / "etc/resolv.conf").touch()
        shutil.copy(os.environ["NODE_KUBELET"], root / "usr/bin")
        shutil.copy(self.cluster.authority, root / "etc/kubernetes/ca.crt")
        config = json.loads((self.folder / "kubeconfig").read_text())
        config["clusters"][0]["cluster"] = {"server": f"https://{SERVICE_IP}", "certificate-authority": "ca.crt"}
        (root / "etc/kubernetes/kubeconfig").write_text(json.dumps(config))
        self._make_images(root / "images", names)
        self.cluster.processes.output("mke2fs", "-q", "-t", "ext4", "-d", root, disk, "8G")
        shutil.rmtree(root)
        return disk

    def copy_results(self) -> Path:
        """A root with the node's /var/lib/quartet/batches and /var/log/pods, as they are now."""
        root = Path(tempfile.mkdtemp(prefix="results-", dir=self.folder))
        with socket.create_connection(("127.0.0.1", self.results_port)) as connection:
            subprocess.run(["tar", "-xm", "--no-same-owner", "-C", root], stdin=connection.fileno(), check=True)
        return root
