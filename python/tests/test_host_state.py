"""The host's signal handlers and floating-point mode: kfuse keeps them, and ignores them."""

import pytest
from processes import in_process

# PoCL's two devices: one compiles and runs on threads of its own, and the other on the caller's.
DRIVERS = ["pthread", "basic"]

SIGNALS = """
    import faulthandler
    libc, seen = ctypes.CDLL(None), []

    def state():
        def read(call, *arguments, size=8):
            buffer = ctypes.create_string_buffer(256)
            call(*arguments, None, buffer)
            return buffer.raw[:size]

        handlers = [read(libc.sigaction, number) for number in range(1, 32)]
        return handlers, read(libc.sigaltstack, size=24), signal.pthread_sigmask(0, [])

    faulthandler.enable()
    handled = [signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT, signal.SIGTERM, signal.SIGFPE]
    for number in handled:
        signal.signal(number, lambda number, _: seen.append(number))
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    before = state()

    signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
    kfuse.devices()
    print(kfuse.jit(lambda x: x + 1)(np.ones(3)))
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert state() == before
    for number in 2 * handled:
        signal.raise_signal(number)
    assert seen == 2 * handled
"""


@pytest.mark.parametrize("driver", DRIVERS)
def test_handlers_survive_and_signals_fail_no_build(driver, tmp_path):
    cold = {"KFUSE_CACHE_DIR": tmp_path / "ours", "POCL_CACHE_DIR": tmp_path / "driver's"}
    assert in_process(SIGNALS, POCL_DEVICES=driver, **cold) == ["[2. 2. 2.]"]


def test_a_handler_that_is_set_while_a_driver_loads_stays():
    code = """
        seen, loader = [], threading.Thread(target=kfuse.devices)
        loader.start()
        while loader.is_alive() and "libpocl" not in open("/proc/self/maps").read():
            pass
        signal.signal(signal.SIGUSR1, lambda *_: seen.append(1))
        loader.join()
        signal.raise_signal(signal.SIGUSR1)
        print(seen)
    """
    assert in_process(code) == ["[1]"]


FLOAT_MODE = """
    import platform, torch

    tiny = np.array([1e-40, 1e-20, 3, 1e-44], "f4")
    rows = np.tile(tiny, (3000, 1))
    text = "input x: f32[n]; input k: f32[]; output y = x * k + 1e-20 * 1e-20 + f32(0.1) / f32(3)"

    def results(interpret):
        jit = kfuse.jit(interpret=interpret)
        mixed = jit(lambda x, k: (x * x * 1e30, x / 3 + tiny, x * k, x + 1e-40))
        total = kfuse.Stream(jit(lambda x: (x + tiny).sum(0)), along="x")
        parsed = kfuse.parse(text, interpret=interpret)(tiny, 7e-41)["y"]
        batches = total.run_batches([rows[:1024], rows[1024:2048], rows[2048:]])
        return [y.tobytes() for y in (*mixed(tiny, 7e-41), parsed, batches)]

    libm, upward = ctypes.CDLL("libm.so.6"), 0x800 if platform.machine() == "x86_64" else 1 << 22
    assert torch.set_flush_denormal(True) and libm.fesetround(upward) == 0
    got = [results(interpret) for interpret in (False, True)]
    assert libm.fegetround() == upward and (tiny * np.float32(1)).view("u4")[0] == 0
    torch.set_flush_denormal(False), libm.fesetround(0)
    print([[a == b for a, b in zip(each, results(True))] for each in got])
"""


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_floating_point_mode_changes_nothing_and_is_kept(driver):
    assert in_process(FLOAT_MODE, POCL_DEVICES=driver) == [str([[True] * 6] * 2)]
