"""How the threads of torch's CPU kernels wait for each other."""

import os


def limit_spinning() -> None:
    """Make OpenMP's threads sleep after a short wait. It reads this once, when torch is imported.

    By default they spin for milliseconds at each of a step's thousands of barriers. On a busy machine that
    takes the core from the very thread that they are waiting for.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")  # GNU's runtime
        os.environ.setdefault("KMP_BLOCKTIME", "1")  # LLVM's and Intel's, in milliseconds
