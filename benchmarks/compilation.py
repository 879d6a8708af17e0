"""What `trainer.compile=true` costs at the start of a run, and how long it takes to repay that."""

import os
from unittest import mock

from benchmarks.harness import Bench, Table, in_fresh_process
from benchmarks.training import Case, time_roaddet

CASES = {
    "cpu": (Case("roadnet_n", 384, 8, 100), Case("d0", 512, 8, 20)),
    "cuda": (Case("roadnet_n", 384, 32, 200), Case("d7", 1536, 4, 12)),
}


def measure(bench: Bench) -> Table:
    table = Table("Model", "Compiled", "Start-up", "Images a second", "Repaid after")
    for case in CASES[bench.device]:
        plain = in_fresh_process(time_roaddet, bench, case)
        table.add(case, "No", f"{plain.start_up:.0f} s", f"{plain.steps_a_second * case.batch:.1f}", "")
        with mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=str(bench.scratch / case.model)):
            for name in ("Yes", "Yes, from the cache"):
                timing = in_fresh_process(time_roaddet, bench, case, "trainer.compile=true")
                saved_share = 1 - plain.steps_a_second / timing.steps_a_second
                extra_minutes = (timing.start_up - plain.start_up) / 60
                repaid = f"{extra_minutes / saved_share:.0f} min" if saved_share > 0 else "Never"
                rate = timing.steps_a_second * case.batch
                table.add("", name, f"{timing.start_up:.0f} s", f"{rate:.1f}", repaid)
    return table
