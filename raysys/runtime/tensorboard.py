"""TensorBoard scalars in files that are never appended to, as an object store needs."""

import io
import time
from collections.abc import Mapping

from raysys.workspace.folder import Folder


class TensorBoardWriter:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._points: list[tuple[float, int, Mapping[str, float]]] = []

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        self._points.append((time.time(), step, scalars))

    def flush(self) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.summary_pb2 import Summary
        from tensorboard.summary.writer.record_writer import RecordWriter

        content = io.BytesIO()
        for moment, step, scalars in self._points:
            values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
            event = Event(wall_time=moment, step=step, summary=Summary(value=values))
            RecordWriter(content).write(event.SerializeToString())
        # Named by its first step, so that a resumed run replaces what it repeats.
        self._folder.write(f"events.out.tfevents.{self._points[0][1]:010}", content.getvalue())
        self._points = []
