"""Plants miscompiles one at a time, and shows that the property tests catch each.

All faults go into one copy of the tree under target/, where KFUSE_FAULT switches one on, so the
compiler is built once. The status is 1 if a fault goes unnoticed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COPY = ROOT / "target/planted"


@dataclass(frozen=True)
class Fault:
    """In a Rust file, `right` and `wrong` are expressions of one type."""

    name: str
    file: str
    right: str
    wrong: str


def template(name: str, file: str, right: str, wrong: str) -> Fault:
    return Fault(name, f"codegen-templates/{file}", right, wrong)


FAULTS = [
    template("dropped tail", "loops.cl", "% {{ lanes }} > 0)", "% {{ lanes }} > 1)"),
    template(
        "store past the end",
        "memory.cl",
        "if (count > {{ lane }}) to[{{ lane }} *",
        "if (count >= {{ lane }}) to[{{ lane }} *",
    ),
    template(
        "swapped operands",
        "integer.cl",
        "as_{{ U }}(a) - as_{{ U }}(b)",
        "as_{{ U }}(b) - as_{{ U }}(a)",
    ),
    Fault(
        "wrong identity",
        "src/emit/accumulator.rs",
        'context.insert(format!("identity{suffix}"), &of.splat(reducer.identity(of.dtype)))',
        'context.insert(format!("identity{suffix}"), &of.splat(reducer.of_nothing(of.dtype)))',
    ),
    template(
        "missing barrier in a fold",
        "group.cl",
        "^ mask];\n    barrier(CLK_LOCAL_MEM_FENCE);",
        "^ mask];",
    ),
    Fault(
        "missing barrier after a tile",
        "src/kernel/lower/work_group.rs",
        "self.variables.declarations[array.variable].storage().1 == Memory::Local",
        "self.variables.declarations[array.variable].storage().1 == Memory::Global",
    ),
    template("contracted arithmetic", "program.cl", "FP_CONTRACT OFF", "FP_CONTRACT ON"),
    Fault(
        "lanes folded in another order",
        "src/emit/accumulator.rs",
        "swizzle(folded, |lane| lane ^ half)",
        "swizzle(folded, |lane| lane ^ (folded / 2 / half))",
    ),
    template(
        "blocks folded in another order", "reduce.cl", "blocks % 2 == 0;", "height > 0 && blocks;"
    ),
    template(
        "last of equal extremes",
        "reduce.cl",
        '{{ ">" if greatest else "<" }} state->best',
        '{{ ">=" if greatest else "<=" }} state->best',
    ),
    template("truncated remainder", "memory.cl", "rest < 0 ? rest + by : rest", "abs(rest)"),
    template(
        "scan drops its carry",
        "scan.cl",
        "{{ name }}_combine(state->blocks, state->groups)",
        "state->groups",
    ),
    template("product drops a block", "product.cl", "if (!first) {", "if (false) {"),
    Fault(
        "skipped rounding",
        "src/kernel/lower/value.rs",
        "self.values[&id].expr.clone()",
        "self.values[&id].unrounded.as_ref().unwrap_or(&self.values[&id].expr).clone()",
    ),
    Fault(
        "memory reused too soon",
        "src/plan/slots.rs",
        "last_use[value] == number",
        "launch.reads.contains(&value) && last_use[value] <= number + 1",
    ),
    template(
        "scatter skips a lane",
        "irregular.cl",
        "if (count > {{ lane }}) {",
        "if (count > {{ lane }} && {{ lane }} != 5) {",
    ),
    template(
        "sort merges the wrong run", "sort.cl", "(runs[a] <= runs[b]);", "(runs[a] > runs[b]);"
    ),
    Fault(
        "zeros lose their order",
        "src/fuse/rewrite/keys.rs",
        "self.binary(Add, position, position)",
        "self.binary(Sub, position, position)",
    ),
    Fault(
        "reflection off by one",
        "src/index/view.rs",
        "Index::from(period) - phase",
        "Index::from(period - 1) - phase",
    ),
]

SWITCH = """
#[allow(missing_docs)]
fn planted(name: &str) -> bool {
    std::env::var("KFUSE_FAULT").is_ok_and(|chosen| chosen == name)
}
"""


def replaced(text: str, right: str, wrong: str) -> str:
    if text.count(right) != 1:
        sys.exit(f"`{right}` stands {text.count(right)} times in its file: update FAULTS")
    return text.replace(right, wrong)


def planted_files() -> dict[str, bytes]:
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    files = {name: (ROOT / name).read_bytes() for name in listed.split("\0") if name}
    edits = ""
    for fault in FAULTS:
        text, switch = files[fault.file].decode(), f"crate::planted({json.dumps(fault.name)})"
        if fault.file.endswith(".rs"):
            choice = f"(if {switch} {{ {fault.wrong} }} else {{ {fault.right} }})"
            files[fault.file] = replaced(text, fault.right, choice).encode()
        else:
            name = json.dumps(Path(fault.file).name)
            wrong = json.dumps(replaced(text, fault.right, fault.wrong), ensure_ascii=False)
            edits += f"{name} if {switch} => {wrong},\n"
    choose = f"files.map(|(file, text)| (file, match file {{ {edits} _ => text }}))"
    loader = "src/emit/templates.rs"
    files[loader] = replaced(files[loader].decode(), "(files)", f"({choose})").encode()
    files["src/lib.rs"] += SWITCH.encode()
    return files


def build() -> str:
    """The property tests of the copy."""
    for name, data in planted_files().items():
        path = COPY / name
        # Cargo goes by the times of files.
        if not path.exists() or path.read_bytes() != data:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    command = "cargo test --workspace --test properties --no-run --target-dir target"
    built = subprocess.run(command.split(), cwd=COPY, stderr=subprocess.PIPE, text=True)
    found = re.search(r"Executable .* \((.*)\)", built.stderr)
    if found is None:
        sys.exit(built.stderr)
    return str(COPY / found[1])


def first_failure(tests: str, fault: str) -> str | None:
    """The name of the first test to fail, or to crash."""
    env = os.environ | {"KFUSE_FAULT": fault, "KFUSE_SHRINK": "0"}
    with subprocess.Popen(
        [tests, "--test-threads=1", "--skip=printing", "--skip=independent_checker"],
        env=env,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdout is not None
        running = None
        for line in process.stdout:
            if found := re.match(r"test (\w+) \.\.\.", line):
                running = found[1]
                if line.rstrip().endswith("FAILED"):
                    process.kill()
                    break
    return running if process.returncode else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="plant only the faults with one in their name")
    words = parser.parse_args().words
    tests = build()
    if not words and (failed := first_failure(tests, "")):
        sys.exit(f"{failed} fails with no fault planted")
    missed = []
    for fault in FAULTS:
        if not words or any(word in fault.name for word in words):
            start, failed = time.monotonic(), first_failure(tests, fault.name)
            missed += [] if failed else [fault.name]
            print(f"{fault.name:32} {failed or 'MISSED':34} {time.monotonic() - start:4.0f} s")
            sys.stdout.flush()
    if missed:
        sys.exit(f"No test caught: {', '.join(missed)}")


if __name__ == "__main__":
    main()
