from datetime import datetime, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from trapwatch.devices.photo_time import photo_time

CHICAGO = ZoneInfo("America/Chicago")
MODIFIED = datetime(2026, 12, 1, tzinfo=timezone.utc)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("20260701T140503Z_f3", "07-01 14:05:03"),
        ("20260701T1405Z", "07-01 14:05:00"),
        ("IMG_20260701_140503", "07-01 19:05:03"),
        ("IMG_20260701_140503123", "07-01 19:05:03"),
        ("20260701140503-0012", "07-01 19:05:03"),
        ("north 2026-07-01 14.05.03", "07-01 19:05:03"),
        ("2026-07-01_14-05", "07-01 19:05:00"),
        ("2026-07-01T14:05:03+02:00", "07-01 12:05:03"),
        ("2026-07-01T14:05:03.250-03:00", "07-01 17:05:03"),
        ("frame_1782914703", "07-01 14:05:03"),
        ("2026-11-01_01-30-00", "11-01 07:30:00"),
        ("20260701_0012", "12-01 00:00:00"),
        ("2026-07-01_12_03_field", "07-01 17:03:00"),
        ("20261399_250000", "12-01 00:00:00"),
        ("exserohilum-turcica-bf9244_239", "12-01 00:00:00"),
    ],
)
def test_the_time_in_a_name_is_read_as_cameras_write_it(name, expected):
    assert f"{photo_time(Path(name + '.jpg'), MODIFIED, CHICAGO):%m-%d %H:%M:%S}" == expected


@given(st.datetimes(datetime(2000, 1, 1), datetime(2099, 1, 1), timezones=st.just(timezone.utc)))  # noqa: DTZ001
def test_any_utc_stamp_comes_back(time):
    path = Path(f"field7_{time:%Y%m%dT%H%M%SZ}.png")
    assert photo_time(path, MODIFIED, CHICAGO) == time.replace(microsecond=0)


def test_exif_comes_after_the_name_and_before_the_file_time(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2026:07:02 08:00:00"
    for name, expected in (("a.jpg", "07-02 13"), ("20260701T140000Z.jpg", "07-01 14")):
        Image.new("L", (8, 8)).save(tmp_path / name, exif=exif)
        assert f"{photo_time(tmp_path / name, MODIFIED, CHICAGO):%m-%d %H}" == expected
