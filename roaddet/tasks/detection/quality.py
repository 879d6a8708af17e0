"""`data.quality`: dropping and restoring poor training images."""

from collections import Counter

from roaddet.core.console import counted, log
from roaddet.core.errors import UserError
from roaddet.core.progress import ProgressBar
from roaddet.data.audit.inspection import inspect, judge_all
from roaddet.data.dataset import Dataset


def with_quality_control(train: Dataset) -> Dataset:
    with ProgressBar("Measuring quality", len(train.records)) as bar:
        inspection = inspect(train.records, bar.advance)
    if inspection.unreadable:
        raise UserError(inspection.unreadable[0])
    judged = list(zip(inspection.records, judge_all(inspection), strict=True))
    counts = Counter(verdict.action for _, verdict in judged)
    dropped = [record for record, verdict in judged if verdict.action == "drop"]
    lost = f" with {counted(sum(map(len, dropped)), 'box', 'boxes')} ({dropped[0].name})" if dropped else ""
    log(
        f"data.quality: kept {counts['keep']:,}, restored {counts['restore']:,}, "
        f"dropped {len(dropped):,}{lost}"
    )
    kept = [record for record, verdict in judged if verdict.action != "drop"]
    restorations = {r.name: v.restoration for r, v in judged if v.action == "restore" and v.restoration}
    return Dataset(train.source, kept, train.classes, restorations=restorations)
