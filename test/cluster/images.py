"""Container images, as archives that containerd imports."""

import hashlib
import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path


def copy_with_libraries(program: Path, to: Path, root: Path) -> None:
    libraries = re.findall(r"(/\S+) \(0x", subprocess.run(["ldd", program], capture_output=True, text=True).stdout)
    for source, target in [(program, to), *((Path(path), root / path.lstrip("/")) for path in libraries)]:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def pack_image(name: str, root: Path, entrypoint: list[str], archive: Path) -> None:
    parts = root.with_suffix(".parts")
    parts.mkdir()
    layer = Path(shutil.make_archive(str(parts / "layer"), "tar", root))
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": entrypoint, "Env": ["PATH=/usr/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.read_bytes()).hexdigest()}"]},
    }
    (parts / "config.json").write_text(json.dumps(config))
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": [layer.name]}]
    (parts / "manifest.json").write_text(json.dumps(manifest))
    with tarfile.open(archive, "w") as packed:
        for part in parts.iterdir():
            packed.add(part, part.name)
