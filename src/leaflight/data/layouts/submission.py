"""The test set: the images that a sample submission asks for, or those in a test folder."""

from dataclasses import replace

from natsort import natsorted

from leaflight.data.layouts.image_ids import ImageFinder
from leaflight.data.layouts.layout import Findings, Part
from leaflight.data.layouts.table import Table, clean
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError


def adopt_sample(findings: Findings, sample: Table) -> list[str]:
    """Record the sample submission exactly as it is, and return its ids."""
    cells = sample.text(exact=True).set_axis(sample.header, axis="columns").reset_index(drop=True)
    findings.sample_submission = cells
    return list(cells.iloc[:, 0])


def add_test_images(findings: Findings, sample: Table | None, finder: ImageFinder) -> None:
    """Make the test set follow the sample submission. Without one, an unlabelled test folder is the test set."""
    if sample and _follow_sample(findings, sample, finder):
        return
    if "test" not in findings.parts:
        used = findings.used_files()
        images = finder.files.images
        if names := natsorted(name for name in images if finder.split_of(name) == "test" and images[name] not in used):
            findings.parts["test"] = Part(Manifest(names, [finder.source(name) for name in names]))


def _follow_sample(findings: Findings, sample: Table, finder: ImageFinder) -> bool:
    ids = adopt_sample(findings, sample)
    cleaned = [clean(image_id) for image_id in ids]
    test = findings.parts.get("test")
    names = finder.find(cleaned, sample, "test")
    trained = set(map(str, findings.parts["train"].images.sources))
    if not any(name and str(finder.source(name)) not in trained for name in names):
        findings.sample_submission = None
        findings.notes.append(f"The ids in {sample.name} name no test image, so there is no submission.")
        return False
    sources, labels = finder.sources(cleaned, names), None
    if test and test.labels is not None:
        known = dict(zip(test.images.sources, test.labels, strict=True))
        if all(source in known for source in sources):
            labels = [known[source] for source in sources]
        else:
            findings.notes.append(f"The test labels are not used: some images in {sample.name} have none.")
    findings.parts["test"] = Part(Manifest(ids, sources), labels)
    return True


def order_test_rows(findings: Findings, sample: Table) -> None:
    """Give a test table that holds its images the ids and the order of the sample submission."""
    test, ids = findings.parts["test"], adopt_sample(findings, sample)
    position_of = {image_id: position for position, image_id in enumerate(test.images.ids)}
    if all(clean(image_id) in position_of for image_id in ids):
        test = test.take([position_of[clean(image_id)] for image_id in ids])
    # A table without ids of its own is in the sample's order.
    elif list(position_of) != [str(number) for number in range(1, len(ids) + 1)]:
        raise LeaflightError(
            f"The {len(ids):,} ids in {sample.name} do not match the {len(test.images):,} rows of {test.origin}. "
            "Set --data.id_column, or remove the sample submission."
        )
    findings.parts["test"] = replace(test, images=replace(test.images, ids=ids))
