import openpyxl
import pytest

from workbench.files import read_records


@pytest.fixture
def load(tmp_path):
    """Save text or bytes under a name, and read the records back."""

    def load(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_records(path, **options)

    return load


@pytest.fixture
def workbook(tmp_path):
    """Save sheets of rows with openpyxl, which shares no code with our reader or writer."""

    def workbook(edit=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(book)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return workbook
