"""conf/ installs as spikecli.conf, which pyproject.toml's own discovery cannot express."""

from setuptools import find_namespace_packages, setup

CACHES = ["*__pycache__"]
groups = find_namespace_packages("conf", exclude=CACHES)
setup(
    package_dir={"spikecli": "spikecli", "spikecli.conf": "conf"},
    packages=[
        *find_namespace_packages(include=["spikecli", "spikecli.*"], exclude=CACHES),
        "spikecli.conf",
        *(f"spikecli.conf.{group}" for group in groups),
    ],
)
