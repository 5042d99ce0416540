"""`raysys trends` as a Ray job."""

from raysys.cli.main import job

if __name__ == "__main__":
    job("trends")
