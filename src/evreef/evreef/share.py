"""Where the installed assets, scenarios, config and launch files are."""

from pathlib import Path


def share_dir() -> Path:
    """The folder that holds `assets/`: the checkout, else the wheel's copy, else colcon's."""
    package = Path(__file__).resolve().parent
    for folder in (package / "share", package.parents[2]):
        if (folder / "assets").is_dir():
            return folder
    from ament_index_python.packages import get_package_share_directory

    return Path(get_package_share_directory("evreef"))
