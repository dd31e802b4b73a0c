"""Building ahead, what is said of a slow build, and Ctrl-C during a build or a kernel."""

import numpy as np
import pytest
from processes import in_process

import kfuse


def test_a_loaded_program_builds_ahead_and_counts_its_builds():
    program = kfuse.parse("input x: f32[n, m]; output y = x - max(x, axis=1, keepdims=true)")
    assert program.builds == 0
    program.build(n=range(1, 200), m=20)
    built = program.builds
    for n in (1, 16, 199):
        assert not program(np.ones((n, 20), np.float32))["y"].any()
    assert program.builds == built > 0
    for wrong in (range(0), range(-1, 3), 2.5, (1, 2)):
        with pytest.raises(kfuse.InputError, match="size `n` must be a whole number"):
            program.build(n=wrong, m=20)


# The second call has a provisional plan, and lacks seven kernels of its final one.
PROVISIONAL = """
    import pathlib, sys
    widths = {f"x{k}": 256 * (8 + k) for k in range(7)}
    lines = (f"input {x}: f32[n, {width}]; output y{x} = {x} + 3" for x, width in widths.items())
    program = kfuse.parse("\\n".join(lines), target="cpu")
    def call(n):
        given = {x: np.ones((n, width), "f4") for x, width in widths.items()}
        assert all((y == 4).all() for y in program(**given).values())
    def entries():
        return len(list(pathlib.Path(os.environ["KFUSE_CACHE_DIR"]).glob("*.kfbin")))
    def await_a_kernel(before):
        while entries() < before + 1:
            time.sleep(0.01)
    call(200)
"""


def test_a_process_forks_and_exits_during_a_build_in_the_background(tmp_path):
    code = """
    before = entries()
    call(300)
    call(300)
    await_a_kernel(before)
    warnings.simplefilter("ignore", DeprecationWarning)
    if (child := os.fork()) == 0:
        del program
        sys.exit(7)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), program.builds)
    """
    assert in_process(PROVISIONAL + code, KFUSE_CACHE_DIR=tmp_path) == ["7 1"]


def test_one_call_starts_the_final_build_if_it_builds_nothing_itself(tmp_path):
    code = """
    before = entries()
    call(300)
    await_a_kernel(before)
    print(program.builds)
    """
    assert in_process(PROVISIONAL + code, KFUSE_CACHE_DIR=tmp_path) == ["1"]


def test_a_process_that_has_compiled_nothing_adds_a_kernel_and_may_exit_from_any_thread(tmp_path):
    in_process(PROVISIONAL, KFUSE_CACHE_DIR=tmp_path)
    code = """
    before = entries()
    call(300)
    print(entries() > before, flush=True)
    threading.Thread(target=ctypes.CDLL(None).exit, args=(0,)).start()
    threading.Event().wait()
    """
    caches = {"KFUSE_CACHE_DIR": tmp_path, "POCL_CACHE_DIR": tmp_path / "pocl"}
    assert in_process(PROVISIONAL + code, **caches) == ["True"]


def test_a_variable_has_each_class_wait_for_its_final_kernels(tmp_path):
    code = PROVISIONAL + "    call(300); print(program.builds)"
    assert in_process(code, KFUSE_CACHE_DIR=tmp_path, KFUSE_BACKGROUND_BUILDS=0) == ["2"]


TOLD = """
    import io, logging, sys
    class Screen(io.StringIO):
        def isatty(self):
            return {is_terminal}
    logging.basicConfig(stream=(log := io.StringIO()), level=logging.INFO)
    sys.stderr = Screen()
    kfuse.jit(lambda x: x + 1)(np.ones(3))
    print("1 kernel has taken" in sys.stderr.getvalue(), "1 kernel took" in log.getvalue())
"""


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_slow_build_is_shown_on_a_terminal_and_logged_otherwise(is_terminal, tmp_path):
    code = TOLD.format(is_terminal=is_terminal)
    told = in_process(code, KFUSE_SLOW_BUILD=0, KFUSE_CACHE_DIR=tmp_path)
    assert told == [f"{is_terminal} {not is_terminal}"]


# The build's report holds it up until the interrupt has been handled.
DURING_A_BUILD = """
    import kfuse._progress
    signal.signal(signal.SIGINT, signal.default_int_handler)
    handled = threading.Event()
    def show(text, finished):
        if finished and not handled.is_set():
            os.kill(os.getpid(), signal.SIGINT)
            handled.wait()
    kfuse._progress.show = show
    program, out = kfuse.parse("input x: f32[n]; output y = x + 1"), np.zeros(3, np.float32)
    try:
        program(np.ones(3, np.float32), out={"y": out})
    except KeyboardInterrupt:
        print("interrupted")
    handled.set()
    kfuse.synchronize()
    print(out, program(np.ones(3, np.float32))["y"], program.builds)
"""


def test_ctrl_c_ends_the_wait_for_a_build_and_nothing_is_written(tmp_path):
    lines = in_process(DURING_A_BUILD, KFUSE_SLOW_BUILD=0, KFUSE_CACHE_DIR=tmp_path)
    assert lines == ["interrupted", "[0. 0. 0.] [2. 2. 2.] 1"]


IN_A_STREAM = """
    import kfuse._progress
    signal.signal(signal.SIGINT, signal.default_int_handler)
    handled, threads = threading.Event(), set()
    def show(text, finished):
        if finished and not handled.is_set():
            os.kill(os.getpid(), signal.SIGINT)
            handled.wait()
    kfuse._progress.show = show
    stream = kfuse.Stream(kfuse.parse("input x: f32[n]; output y = x + 1"), "n", rows=2)
    x, out = np.ones(4, np.float32), np.zeros(4, np.float32)
    def batches():
        for first in (0, 2):
            threads.add(threading.current_thread().name)
            yield x[first : first + 2]
    def sink(part):
        threads.add(threading.current_thread().name)
        out[:] = part["y"][0]
    try:
        {run}
    except KeyboardInterrupt:
        print("interrupted")
    handled.set()
    kfuse.synchronize()
    print(out)
    {run}
    print(out, threads <= {{"MainThread"}})
"""


@pytest.mark.parametrize(
    "run", ["stream(x, out={'y': out})", "stream.run_batches(batches(), sink)"]
)
def test_ctrl_c_ends_a_stream_during_a_build_and_nothing_is_written(run, tmp_path):
    lines = in_process(IN_A_STREAM.format(run=run), KFUSE_SLOW_BUILD=0, KFUSE_CACHE_DIR=tmp_path)
    assert lines == ["interrupted", "[0. 0. 0. 0.]", "[2. 2. 2. 2.] True"]


# The signal is sent once the kernel has written its first element, and seconds before its last.
DURING_A_KERNEL = """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    program = kfuse.parse("input x: f64[n]; output y = min(sin(x[:, None] * x), axis=1) * 0 + 1")
    size = 40_000 * int(len(os.sched_getaffinity(0)) ** 0.5)
    x, out = np.linspace(1, 2, size), np.zeros(size)
    def interrupt():
        while not out.any():
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)
    threading.Thread(target=interrupt).start()
    with warnings.catch_warnings(record=True) as caught:
        try:
            program(x, out={"y": out})
        except KeyboardInterrupt:
            print(caught[0].message)
    del x
"""


def test_ctrl_c_ends_the_wait_for_a_kernel_and_tells_what_it_still_writes():
    after = """
    kfuse.synchronize()
    print(out.all(), program(np.ones(2))["y"])
    """
    told, results = in_process(DURING_A_KERNEL + after)
    assert "goes on writing `y` until kfuse.synchronize() returns" in told
    assert results == "True [1. 1.]"


def test_a_process_exits_cleanly_while_an_interrupted_kernel_runs():
    assert len(in_process(DURING_A_KERNEL)) == 1
