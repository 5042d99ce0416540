"""`raysys score` as a Ray job."""

from raysys.cli.main import job

if __name__ == "__main__":
    job("score")
