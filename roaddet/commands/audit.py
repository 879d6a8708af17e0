"""The `audit` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.commands.load import load_detector, running
from roaddet.commands.output import as_argument, output_folder, print_next_step
from roaddet.config.commands import AuditSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core.errors import UserError
from roaddet.core.files import write_json
from roaddet.core.labelled import Record
from roaddet.core.progress import ProgressBar
from roaddet.data.audit.findings import Findings, describe, describe_images, log_summary
from roaddet.data.audit.inspection import inspect, judge_all
from roaddet.data.audit.split_findings import compare_splits
from roaddet.data.dataset import Dataset
from roaddet.data.loading import load_for_audit
from roaddet.inference.predictor import Predictor
from roaddet.metrics.label_errors import rank_suspects
from roaddet.metrics.support import ENOUGH_TARGETS

_RESULTS = ("audit.json", "report.html")


@dataclass(frozen=True)
class AuditResult:
    out: Path
    findings: dict[str, Any]  # as in audit.json


def audit(*arguments: str, **keywords: Any) -> AuditResult:
    """Find what is wrong with a data set. Takes the keys of `roaddet audit`."""
    settings = load_settings("audit", AuditSettings, to_overrides(arguments, keywords))
    out = output_folder("audit", settings, _RESULTS)
    dataset, splits = load_for_audit(settings.source, settings.val, settings.classes, settings.rename)
    predictor = _predictor_for(dataset, settings)
    with out.writing() as staging:
        records = dataset.with_images().records
        with ProgressBar("Inspecting", len(records)) as bar:
            inspection = inspect(records, bar.advance)
        verdicts = judge_all(inspection)
        findings = describe(dataset) | describe_images(inspection, verdicts, splits)
        findings |= compare_splits(dataset, splits, ENOUGH_TARGETS)
        findings["unreadable"] = [*(dataset.load_report.broken or []), *inspection.unreadable]
        findings["suspect_labels"] = _suspects(predictor, inspection.records) if predictor else None

        from roaddet.report.audit import write_audit_page  # matplotlib is slow to load

        judged = zip(inspection.records, verdicts, strict=True)
        tried = {record.name: verdict.restoration for record, verdict in judged if verdict.restoration}
        write_audit_page(staging / _RESULTS[1], dataset, findings, tried)
        write_json(staging / _RESULTS[0], findings)
    log_summary(dataset, findings)
    renaming = ",".join(f"{old}:{new}" for old, new in settings.rename)
    keys = {
        "data.train": as_argument(settings.source),
        "data.val": as_argument(settings.val),
        "data.classes": settings.classes and f"[{','.join(settings.classes)}]",
        "data.rename": renaming and f"{{{renaming}}}",
    }
    print_next_step(out.path, _RESULTS, "train", **{key: value for key, value in keys.items() if value})
    return AuditResult(out.path, findings)


def _predictor_for(dataset: Dataset, settings: AuditSettings) -> Predictor | None:
    if settings.weights is None:
        return None
    predictor = load_detector(running(settings.weights, settings.device), "the audit", len(dataset.records))
    if set(predictor.classes).isdisjoint(dataset.classes):
        raise UserError(
            f"{settings.weights} knows {', '.join(predictor.classes)}, and the data has "
            f"{', '.join(dataset.classes[:20])}. Match them with classes=[...] or rename={{OLD:NEW}}."
        )
    return predictor


def _suspects(predictor: Predictor, records: list[Record]) -> list[Findings]:
    with ProgressBar("Predicting", len(records)) as bar:
        suspects = rank_suspects(records, predictor.predict_records(records, bar.advance))
    fields = "kind", "box", "label", "suggestion", "score"
    return [{"image": each.record.name} | {name: getattr(each, name) for name in fields} for each in suspects]
