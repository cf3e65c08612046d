"""First inputs for the targets: the literals in the tests and in samples/, and files in ../shared/data."""

import ast
import contextlib
import json
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED_DATA = ROOT.parent / "shared/data"
MAX_BYTES = 8192
NOT_A_WORD = re.compile(rb"%[-.\ddlsz]|\.h$|\S{64}")
OPERATORS = {ast.Add: operator.add, ast.Mult: operator.mul, ast.BitOr: operator.or_}
C_STRING = re.compile(r'"((?:[^"\\\n]|\\.)*)"')


@dataclass
class Seeds:
    """Each is a list of patterns, with spaces between them."""

    tests: str
    sources: str  # whose strings make the dictionary
    shared: str = ""


TARGETS = {
    "config": Seeds("e2e/test_*config.py e2e/test_{pools,idle,outsiders,retention}.py", "src/config/*.c"),
    "containers": Seeds("e2e/vendor_cdi.py", "src/plugin-host/cdi.c engines/kubernetes/names.c"),
    "import": Seeds("e2e/test_import_yarn.py", "src/import/*.c", "yarn-config/*"),
    "internals": Seeds(
        "", "src/plugin-host/lineage.c src/isolate/container.c src/base/units.c engines/yarn/agent/paths.c"
    ),
    "protocol": Seeds(
        "e2e/test_{protocol,pools,filters}.py",
        "src/daemon/{submission,job_filter,delegation}.c src/plugins/reports.c src/client/convert.c",
    ),
    "sysfs": Seeds("fuzz/targets/sysfs.c", "plugins/{amd,intel}/*.c"),
    "tables": Seeds("e2e/test_{simulate,arrays}.py", "src/simulate/{cells,columns}.c", "traces/*"),
    "values": Seeds(
        "unit/{quantities,bytes}.c e2e/test_{holds,arrays,attributes}.py",
        "src/base/units.c src/cli/when.c src/model/{condition,resource}.c",
    ),
    "vendors": Seeds(
        "e2e/test_{aocl,nec,script_plugin,topology}.py e2e/matrices.py",
        "plugins/{script,static,nec}/*.c plugins/aocl/{diagnose,plugin}.c plugins/nvidia/settings.c",
        "fpga/aocl* topology/*",
    ),
    "yarn": Seeds("fuzz/targets/yarn.c e2e/yarn_node.py", "engines/yarn/common/*.c"),
}


def matching(folder: Path, patterns: str) -> Iterator[Path]:
    for pattern in patterns.split():
        before, choices, after = re.split("[{}]", pattern) if "{" in pattern else (pattern, "", "")
        for choice in choices.split(","):
            yield from sorted(folder.glob(before + choice + after))


def sketch(node: ast.expr | None) -> object:
    """An expression's value, with 1 for whatever only running the test would tell."""
    match node:
        case ast.Constant(value):
            return value
        case ast.JoinedStr(parts):
            return "".join(str(sketch(part)) for part in parts)
        case ast.BinOp(left, ast.Add() | ast.Mult() | ast.BitOr() as sign, right):
            with contextlib.suppress(TypeError):
                value = OPERATORS[type(sign)](sketch(left), sketch(right))
                return value[:MAX_BYTES] if isinstance(value, str | bytes | list) else value
        case ast.List(items) | ast.Tuple(items):
            return [sketch(item) for item in items]
        case ast.Dict(keys, values):
            return {str(sketch(key)): sketch(value) for key, value in zip(keys, values, strict=True)}
    return 1


def literals(path: Path) -> Iterator[bytes]:
    if path.suffix != ".py":
        for text in C_STRING.findall(re.sub(r'"\n +"', "", path.read_text())):
            yield text.encode().decode("unicode_escape").encode("latin-1")
        return
    for node in ast.walk(ast.parse(path.read_text())):
        match sketch(node) if isinstance(node, ast.expr) else None:
            case str(text):
                yield text.encode(errors="replace")
            case bytes(data):
                yield data
            case dict(table):
                yield json.dumps(table, default=str).encode()
                yield json.dumps([table], default=str).encode()
                yield "".join(f"{key}={value}\n" for key, value in table.items()).encode(errors="replace")
            case list(words):
                yield "\n".join(map(str, words)).encode(errors="replace")


def write_seeds(target: str, folder: Path) -> None:
    """Every seed is tried on every parser of the target. libFuzzer keeps those that get somewhere."""
    seeds = TARGETS[target]
    letters = re.findall(rb"\{'(.)', read_", (ROOT / f"tests/fuzz/targets/{target}.c").read_bytes())
    paths = matching(ROOT / "tests", f"{seeds.tests} fuzz/samples/{target}.py")
    texts = {text for path in paths for text in literals(path)}
    texts |= {path.read_bytes()[:MAX_BYTES] for path in matching(SHARED_DATA, seeds.shared)}
    for number, seed in enumerate(letter + text for letter in letters for text in sorted(texts)):
        (folder / str(number)).write_bytes(seed)


def write_dictionary(target: str, path: Path) -> None:
    texts = {text for source in matching(ROOT, TARGETS[target].sources) for text in literals(source)}
    # Some strings are lists of spellings.
    words = sorted({word for text in texts if not NOT_A_WORD.search(text) for word in text.split()})
    path.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in words))
