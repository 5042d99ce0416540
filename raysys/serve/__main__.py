"""`python -m raysys.serve serve_config.yaml`: Ray's `serve run`, on a Ray that stays private.

Left to start Ray itself, `serve run` would listen on the network and report usage.
"""

from raysys.config.settings import RaySettings
from raysys.runtime.cluster import start

if __name__ == "__main__":
    start(RaySettings())
    from ray.serve.scripts import run

    run()
