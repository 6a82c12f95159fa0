"""COCO's JSON: images, categories, and annotations that link the two."""

from collections import defaultdict

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.readers.json_records import JSON_SUFFIXES, flattened
from leaflight.data.layouts.table import Table, as_text, records_table
from leaflight.errors import LeaflightError, quoted

_NOT_OF_THE_SUBJECT = {"id", "coco_url", "flickr_url", "license", "width", "height"}


class Coco(Reader):
    """An image's labels are the categories of its annotations. Its other fields, such as `location`, are columns."""

    suffixes, order = JSON_SUFFIXES, 30

    def open(self, data: Discovery, name: str) -> list[Table]:
        content = data.json(name)
        images = content.get("images") if isinstance(content, dict) else None
        if not (
            images and isinstance(images, list) and all(isinstance(each, dict) and "id" in each for each in images)
        ):
            return []
        if not isinstance(annotations := content.get("annotations", []), list) or "categories" not in content:
            return []
        labels = defaultdict(list)
        try:
            names = {str(category["id"]): as_text(category["name"]) for category in content["categories"]}
            for annotation in annotations:
                if (category := str(annotation["category_id"])) not in names:
                    raise LeaflightError(
                        f"An annotation in {name} has the category {quoted(category)}, which it lacks."
                    )
                labels[str(annotation["image_id"])].append(names[category])
        except (KeyError, TypeError) as error:
            raise LeaflightError(f"Cannot read {name} as COCO: a category or an annotation lacks {error}.") from error
        records = (
            {key: value for key, value in flattened(image).items() if key not in _NOT_OF_THE_SUBJECT}
            | ({"label": list(dict.fromkeys(labels[str(image["id"])]))} if annotations else {})
            for image in images
        )
        table = records_table(name, data.path(name).parent, records)
        table.label_columns = ["label"] if annotations else []
        table.holds_boxes = any(annotation.get("bbox") for annotation in annotations[:100])
        return [table]
