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
