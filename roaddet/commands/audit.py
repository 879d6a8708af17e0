"""The `audit` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.commands.load import load_detector, running
from roaddet.commands.output import output_folder, print_next_step
from roaddet.config.commands import AuditSettings
from roaddet.config.compose import load_settings, to_overrides
from roaddet.core.console import counted, log
from roaddet.core.errors import UserError
from roaddet.core.files import as_tuple, write_json
from roaddet.core.labelled import Record
from roaddet.core.progress import ProgressBar
from roaddet.data.audit.findings import Findings, describe, describe_pictures
from roaddet.data.audit.inspection import inspect, judge_all
from roaddet.data.audit.split_findings import compare_splits
from roaddet.data.dataset import Dataset
from roaddet.data.loading import load_dataset
from roaddet.data.merging import merge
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
    dataset, parts = _read(settings)
    predictor = _predictor_for(dataset, settings)
    with out.writing() as staging:
        pictured = dataset.with_images().records
        with ProgressBar("Inspecting", len(pictured)) as bar:
            inspection = inspect(pictured, bar.advance)
        verdicts = judge_all(inspection)
        findings = describe(dataset) | describe_pictures(inspection, verdicts, parts)
        findings |= compare_splits(dataset, parts, ENOUGH_TARGETS)
        findings["unreadable"] = [*(dataset.load_report.broken or []), *inspection.unreadable]
        findings["suspect_labels"] = _suspects(predictor, inspection.records) if predictor else None

        from roaddet.report.audit import write_audit_page  # matplotlib is slow to load

        tried = {
            r.name: v.restoration for r, v in zip(inspection.records, verdicts, strict=True) if v.restoration
        }
        write_audit_page(staging / _RESULTS[1], dataset, findings, tried)
        write_json(staging / _RESULTS[0], findings)
    _summarise(dataset, findings)
    renaming = ",".join(f"{old}:{new}" for old, new in settings.rename)
    train, val = as_tuple(settings.source), as_tuple(settings.val)
    keys = {
        "data.train": _as_typed(train),
        "data.val": _as_typed(val),
        "data.classes": _as_typed(settings.classes or ()),
        "data.rename": renaming and f"{{{renaming}}}",
    }
    print_next_step(out.path, _RESULTS, "train", **{key: value for key, value in keys.items() if value})
    return AuditResult(out.path, findings)


def _as_typed(values: tuple[object, ...]) -> str:
    joined = ",".join(map(str, values))
    return f"[{joined}]" if len(values) > 1 else joined


def _read(settings: AuditSettings) -> tuple[Dataset, dict[Record, frozenset[str]]]:
    """All images, and the parts that each is in."""

    def read(path: Path | tuple[Path, ...], key: str, *parts: str) -> Dataset:
        return load_dataset(path, settings.classes, key, False, None, settings.rename, parts, lenient=True)

    if not settings.val:
        dataset = read(settings.source, "source")
        return dataset, dataset.record_splits()
    halves = {"train": read(settings.source, "source", "train"), "val": read(settings.val, "val", "val")}
    pictures = {part: {record.path for record in half.records} for part, half in halves.items()}
    dataset = merge(list(halves.values()))
    return dataset, {
        r: frozenset(part for part in pictures if r.path in pictures[part]) for r in dataset.records
    }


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


def _summarise(dataset: Dataset, findings: Findings) -> None:
    log(f"Audited {dataset.summary()}")
    for name, split in findings["splits"].items():
        classes = ", ".join(f"{label} {count:,}" for label, count in split["classes"].items())
        images = f"{counted(split['images'], 'image')}, {split['undamaged_share']:.0%} without damage"
        log(f"  {name}: {images} ({classes or 'no class'})")
    for warning in findings["split_warnings"]:
        log(warning["message"])
    counts = {
        "Unreadable files": findings["unreadable"],
        "Duplicate boxes": findings["duplicate_boxes"],
        "Groups of near-duplicate images": findings["near_duplicates"],
        "Validation or test images with a near-duplicate in training": findings["leaks"],
        "Blurred, flat or noisy pictures": findings["quality"]["poor"],
        "Labels that the model doubts": findings["suspect_labels"],
    }
    for title, cases in counts.items():
        if cases:
            log(f"{title}: {len(cases):,}")
    for message in findings["unreadable"][:3]:
        log(f"  {message}")
