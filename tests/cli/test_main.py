import signal
import subprocess
import sys

import pytest

from methylens.cli.main import COMMANDS


def test_import_and_help_stay_light():
    script = (
        "import sys; from methylens.cli.main import COMMANDS, run_cli\n"
        "for name in [[], *([name] for name in COMMANDS)]: run_cli([*name, '--help'])\n"
        "print([name for name in ('numpy', 'pandas', 'numba', 'polars') if name in sys.modules])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines()[-1] == "[]"
    assert all(f"methylens {name}" in output for name in COMMANDS)


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_ends_a_run_whose_kernel_would_never_return(stop_signal):
    script = (
        "import numba, methylens.cli.main as cli\n"
        "@numba.njit('int64(int64)', nogil=True)\n"
        "def loop_forever(n):\n"
        "    while n != 1: n = n // 2 if n % 2 == 0 else 3 * n + 1\n"
        "    return n\n"
        "cli.run_cli = lambda: (print(flush=True), loop_forever(-5))\n"
        "cli.main()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(stop_signal)
            assert process.wait(60) == 130
        finally:
            process.kill()
