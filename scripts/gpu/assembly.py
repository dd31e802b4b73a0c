"""Reads what a kernel uses from the output of clang for AMD and NVIDIA, and of ocloc for Intel."""

import re
from collections import Counter
from dataclasses import dataclass

from driver import Failure

AMD_WIDTHS = {"byte": 1, "short": 2, "dword": 4}


@dataclass(frozen=True)
class Usage:
    registers: tuple[int, ...]  # Vector and scalar on AMD; virtual in PTX.
    scratch_bytes: int
    local_bytes: int
    loads: Counter[int]  # How many instructions load each number of bytes from global memory.


def search(pattern: str, text: str) -> str:
    found = re.search(pattern, text, re.MULTILINE | re.DOTALL)
    if found is None:
        raise Failure(f"the compiler's output has nothing that matches {pattern}")
    return found[1]


def amd(assembly: str, kernel: str) -> Usage:
    code = search(rf"^{kernel}:(.*?^; Occupancy:)", assembly)

    def figure(name: str) -> int:
        return int(search(rf"^; {name}: (\d+)", code))

    loads = re.findall(r"^\s*(?:global|flat)_load_[us]?(byte|short|dword)(?:x(\d))?", code, re.M)
    return Usage(
        (figure("TotalNumVgprs"), figure("NumSgprs")),
        figure("ScratchSize"),
        figure("LDSByteSize"),
        Counter(AMD_WIDTHS[unit] * int(count or 1) for unit, count in loads),
    )


def ptx(assembly: str, kernel: str) -> Usage:
    code = search(rf"\.entry {kernel}\((.*?)^}}", assembly)

    def declared_bytes(space: str) -> int:
        pattern = rf"^\s*\.{space} \.align \d+ \.[a-z](\d+)\s+[^\s\[;]+(?:\[(\d+)\])?"
        found = re.findall(pattern, code, re.M)
        return sum(int(bits) // 8 * int(count or 1) for bits, count in found)

    # `%r<12>` declares %r0 to %r11, and clang starts from %r1.
    registers = re.findall(r"\.reg \.[bf](\d+)\s+%\w+<(\d+)>", code)
    loads = re.findall(r"\bld\.(?:volatile\.)?global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)", code)
    return Usage(
        (sum(max(1, int(bits) // 32) * (int(count) - 1) for bits, count in registers),),
        declared_bytes("local"),
        declared_bytes("shared"),
        Counter(int(lanes or 1) * int(bits) // 8 for lanes, bits in loads),
    )


def intel(binary: bytes, kernel: str) -> tuple[int, int]:
    """The SIMD width, and the bytes of scratch for each work-item, from a zebin's YAML section."""
    text = binary.decode(errors="replace")
    facts = search(rf"^  - name: +{kernel}\n((?:    [^\n]*\n)+)", text)
    width = int(search(r"simd_size: +(\d+)", facts))
    sizes = re.findall(r"- type: +scratch\n(?: +\w+: .*\n)*? +size: +(\d+)", facts)
    return width, sum(map(int, sizes)) // width
