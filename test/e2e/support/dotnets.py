"""The .NET SDKs to profile: the `dotnet` on the path, or those that QUARTET_TEST_DOTNETS lists with colons."""

import json
import os
import shutil
from pathlib import Path

from support.paths import Unavailable
from support.processes import Processes

DOTNETS = os.environ.get("QUARTET_TEST_DOTNETS", "dotnet").split(":")
# A killed runtime would leave its diagnostics socket behind.
DOTNET_SETTINGS = {"DOTNET_CLI_TELEMETRY_OPTOUT": 1, "DOTNET_EnableDiagnostics": 0}


def compile_csharp(processes: Processes, dotnet: str, source: Path, framework: str = "NETCore") -> list[Path]:
    """The command that runs it. The compiler is called directly, which takes no package source."""
    if not (found := shutil.which(dotnet)):
        raise Unavailable(f"needs {dotnet}, which scripts/test-runtimes provides")
    root = Path(found).resolve().parent
    if not (versions := sorted(root.glob(f"shared/Microsoft.{framework}.App/*"))):
        raise Unavailable(f"{dotnet} lacks Microsoft.{framework}.App")
    folders = {max(root.glob("shared/Microsoft.NETCore.App/*")), versions[-1]}
    program = processes.folder / versions[-1].name / f"{source.stem}.dll"
    program.parent.mkdir(exist_ok=True)
    references = [f"-r:{library}" for folder in folders for library in folder.glob("*.dll")]
    compiler = max(root.glob("sdk/*/Roslyn/bincore/csc.dll"))
    processes.output(
        found,
        compiler,
        "-nologo",
        "-optimize",
        "-warnaserror",
        "-warn:9",
        f"-out:{program}",
        *references,
        source,
        env=DOTNET_SETTINGS,
    )
    options = {
        "framework": {"name": f"Microsoft.{framework}.App", "version": versions[-1].name},
        "configProperties": {"System.Globalization.Invariant": True},
    }
    program.with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": options}))
    return [Path(found), program]
