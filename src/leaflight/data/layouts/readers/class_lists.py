"""A list of images for each class, such as `cat.txt` and `dog.txt`."""

from collections import defaultdict

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import file_name, folder_of, without_suffix
from leaflight.data.layouts.layout import Findings
from leaflight.data.layouts.listings.label_table import read_label_table
from leaflight.data.layouts.listings.listing import Listing
from leaflight.data.layouts.listings.main_table import path_labels
from leaflight.data.layouts.names import FileRole, is_id_name
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.table import records_table


class ClassLists(Reader):
    """Where nothing else gives labels, lists that hold only images give their own names."""

    suffixes, order = (".txt", ".csv", ".json"), 75

    def read(self, data: Discovery) -> Findings | None:
        every = data.listings.found
        lists = [each for each in every if each.cells.columns.empty and not each.parts]
        names = {each: without_suffix(file_name(each.table.name)) for each in lists}
        names = {each: name for each, name in names.items() if not is_id_name(name) and name.casefold() != "all"}
        if len(names) < 2 or data.given:
            return None
        if data.options.layout == "auto" and (any(each.evidence for each in every) or path_labels(data)):
            return None
        labels = defaultdict(list)
        for listing, name in names.items():
            for image in filter(None, listing.names):
                labels[image].append(name)
        title = f"{folder_of(lists[0].table.name)}/*.{lists[0].table.name.rpartition('.')[2]}".lstrip("/")
        table = records_table(title, data.files.root, ({"image": key, "label": own} for key, own in labels.items()))
        table.reader, table.label_columns = "class_lists", ["label"]
        united = Listing(table, "image", FileRole(None, ()), data.finder, data.options)
        data.listings.found = [united, *(each for each in every if each not in names)]
        return read_label_table(united, data)
