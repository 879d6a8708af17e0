"""The `audit` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roaddet.core.console import say
from roaddet.core.errors import UserError
from roaddet.core.files import write_json
from roaddet.core.labelled import Record
from roaddet.core.progress import ProgressBar
from roaddet.data.dataset import Dataset
from roaddet.data.findings import Findings, describe, describe_pictures
from roaddet.data.inspection import inspect, judge_all, part_of
from roaddet.data.reading import has_part, merge, read_dataset
from roaddet.inference.predictor import Predictor
from roaddet.metrics.label_errors import rank_suspects
from roaddet.workflows.config import load_settings, to_overrides
from roaddet.workflows.load import load
from roaddet.workflows.output import output_folder, refuse_to_overwrite, sign_off
from roaddet.workflows.reading import read_and_tell
from roaddet.workflows.settings import AuditSettings, as_tuple

_RESULTS = ("audit.json", "report.html")


@dataclass(frozen=True)
class AuditResult:
    out: Path
    findings: dict[str, Any]  # as in audit.json


def audit(*arguments: str, **keywords: Any) -> AuditResult:
    """Find what is wrong with a data set. Takes the keys of `roaddet audit`."""
    settings = load_settings("audit", AuditSettings, to_overrides(arguments, keywords))
    refuse_to_overwrite(settings, _RESULTS)
    dataset, parts = _read(settings)
    predictor = _predictor_for(dataset, settings)
    with output_folder("audit", settings.out) as folder:
        pictured = dataset.with_pictures().records
        with ProgressBar("Inspecting", len(pictured)) as bar:
            inspection = inspect(pictured, bar.advance)
        verdicts = judge_all(inspection)
        findings = describe(dataset) | describe_pictures(inspection, verdicts, parts)
        findings["unreadable"] = [*(dataset.tally.broken or []), *inspection.unreadable]
        findings["suspect_labels"] = _suspects(predictor, inspection.records) if predictor else None

        from roaddet.report.audit import write_audit_page  # matplotlib is slow to load

        tried = {
            r.name: v.restoration for r, v in zip(inspection.records, verdicts, strict=True) if v.restoration
        }
        write_audit_page(folder / _RESULTS[1], dataset, findings, tried)
        write_json(folder / _RESULTS[0], findings)
    _summarise(dataset, findings)
    sign_off(folder, _RESULTS, "train", **{"data.train": as_tuple(settings.source)[0]})
    return AuditResult(folder, findings)


def _read(settings: AuditSettings) -> tuple[Dataset, dict[Record, str | None]]:
    """All images, and the part that each is in."""

    def read(path: Path | tuple[Path, ...], key: str, part: str | None = None) -> Dataset:
        return read_and_tell(
            path, settings.classes, key, False, rename=settings.rename, part=part, lenient=True
        )

    if settings.val:
        source, val = read(settings.source, "source", "train"), read(settings.val, "val", "val")
        dataset, held_out = merge([val, source]), {record.path for record in val.records}
    else:
        dataset = read(settings.source, "source")
        manifests = [path for path in as_tuple(settings.source) if has_part(path, "val")]
        if not manifests:
            return dataset, {record: part_of(record) for record in dataset.records}
        trained = {
            r.path for path in manifests for r in read_dataset(path, part="train", lenient=True).records
        }
        held_out = {record.path for record in dataset.records} - trained
    return dataset, {record: "val" if record.path in held_out else "train" for record in dataset.records}


def _predictor_for(dataset: Dataset, settings: AuditSettings) -> Predictor | None:
    if settings.weights is None:
        return None
    predictor = load(settings.weights, settings.device)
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
    say(f"Audited {dataset.summary()}")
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
            say(f"{title}: {len(cases):,}")
    for message in findings["unreadable"][:3]:
        say(f"  {message}")
