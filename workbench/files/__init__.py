"""Records to and from files and DataFrames. Nothing here knows about places or models."""

from workbench.files.frames import frame_records, records_frame
from workbench.files.reading import Loaded, read_json, read_records
from workbench.files.writing import write_records

__all__ = ["Loaded", "frame_records", "read_json", "read_records", "records_frame", "write_records"]
