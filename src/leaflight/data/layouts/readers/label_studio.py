"""Label Studio's full JSON export. Its CSV and JSON-MIN exports are ordinary tables."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.label_cells import labels_within
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.readers.json_records import JSON_SUFFIXES, Record, flattened
from leaflight.data.layouts.table import Table, records_table
from leaflight.errors import LeaflightError


def _is_task(item: Any) -> bool:
    return (
        isinstance(item, dict) and isinstance(item.get("data"), dict) and bool({"annotations", "completions"} & {*item})
    )


def _answers(task: Record) -> Iterator[tuple[str, dict[str, list[str]]]]:
    """Who annotated a task, and their labels under the name of each question. Predictions are not labels."""
    annotations = [
        each for each in task.get("annotations") or task.get("completions") or () if not each.get("was_cancelled")
    ]
    for annotation in [each for each in annotations if each.get("ground_truth")] or annotations:
        answers: dict[str, list[str]] = defaultdict(list)
        for result in annotation.get("result") or ():
            if labels := labels_within(result.get("value")):
                answers[result.get("from_name") or "label"] += labels
        yield str(annotation.get("completed_by", "")), answers


class LabelStudio(Reader):
    """A row for each annotation, with a column for each question and each field of the task's `data`."""

    suffixes, order = JSON_SUFFIXES, 30

    def open(self, data: Discovery, name: str) -> list[Table]:
        tasks = data.json(name)
        if not (isinstance(tasks, list) and tasks and all(map(_is_task, tasks))):
            return []
        try:
            rows = [(task, *answer) for task in tasks for answer in list(_answers(task)) or [("", {})]]
        except (AttributeError, TypeError) as error:
            raise LeaflightError(f"Cannot read {name} as an export of Label Studio: {error}.") from error
        records = (flattened(task["data"]) | {"annotator": annotator} | answers for task, annotator, answers in rows)
        table = records_table(name, data.path(name).parent, records)
        questions = list({question: None for _, _, answers in rows for question in answers})
        table.label_columns = questions if len(questions) == 1 else []
        return [table]
